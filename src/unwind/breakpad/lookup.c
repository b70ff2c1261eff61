/*
 * Which rule holds where a symbol file stands in for a binary. There is no code to read, and
 * dump_syms silently leaves out what it cannot convert, so some of its rows must be mended.
 */
#include "unwind/lookup.h"

#include "base/words.h"
#include "object/breakpad/breakpad.h"
#include "unwind/roots.h"

enum {
    PLT_ENTRY_SIZE = 16,
    PLT_HEADER_PUSH_SIZE = 6,
    PLT_ENTRY_HAS_PUSHED = 9, /* From this offset on, in all of the linkers' layouts. */
};

static bool is_named(struct bytes name, const char *wanted)
{
    return bytes_equal(name, bytes_of_string(wanted));
}

static bool is_root(const struct breakpad_file *file, struct bytes name)
{
    static const struct {
        enum dumped_format format;
        const char *module, *function; /* The start of the module's name. */
    } roots[] = {
        {DUMPED_ELF, "", "_start"},
        {DUMPED_ELF, "", "_start_main"},
        {DUMPED_ELF, "ld-", "_dl_start_user"},
        {DUMPED_ELF, "libc.so", "__start_thread"},
        {DUMPED_MACHO, "dyld", "start"},
        {DUMPED_MACHO, "libdyld", "start"},
        {DUMPED_MACHO, "libsystem_", "thread_start"},
        {DUMPED_MACHO, "libsystem_", "start_wqthread"},
        {DUMPED_PE, "ntdll", "RtlUserThreadStart"},
        {DUMPED_PE, "wntdll", "_RtlUserThreadStart"},
        {DUMPED_PE, "ntdll", "_RtlUserThreadStart"},
    };
    for (size_t i = 0; i < COUNT_OF(roots); i++) {
        if (file->format == roots[i].format && is_named(name, roots[i].function) &&
            bytes_begin_with(file->name, roots[i].module))
            return true;
    }
    return false;
}

/* DWARF has one expression for all the entries of .plt, so they are left with its header's rule. */
static void mend_plt(unspool_module *module, const struct arch *arch, uint64_t pc,
                     struct row *scratch, struct row *row)
{
    uint64_t offset = pc - row->function_start;
    int32_t word = arch->word_size;
    if (offset < PLT_ENTRY_SIZE || row->start != row->function_start + PLT_HEADER_PUSH_SIZE ||
        row->cfa.base != arch->sp || row->cfa.offset != 3 * word ||
        us_find_table_row(module, row->function_start, scratch) != LOOKUP_FOUND ||
        scratch->cfa.base != arch->sp || scratch->cfa.offset != 2 * word)
        return;
    row->cfa.offset = offset % PLT_ENTRY_SIZE < PLT_ENTRY_HAS_PUSHED ? word : 2 * word;
    row->start = pc;
    row->end = pc + 1;
}

/* Code that realigns its stack keeps its CFA in a spare register until an expression takes over. */
static bool may_outlast_its_register(const struct arch *arch, const struct row *row)
{
    struct rule cfa = row->cfa;
    return cfa.kind == RULE_IS_REGISTER && cfa.base != arch->sp && cfa.base != arch->fp &&
           !arch_has_link_register(arch) && (!cfa.offset || !arch_preserves(arch, cfa.base));
}

/* On 64-bit Windows only a leaf may lack a rule, but a file made from a PDB alone has none. */
static bool is_windows_leaf(struct breakpad_file *file, const struct arch *arch)
{
    return file->format == DUMPED_PE && arch->word_size == 8 &&
           us_breakpad_index(file)->records[RECORD_CFI].count;
}

static enum lookup find_row(unspool_module *module, const struct arch *arch, uint64_t link_address,
                            unspool_address_kind kind, struct lookup_room *room, struct row *row)
{
    struct breakpad_file *file = module->binary->breakpad;
    bool is_pc = kind == UNSPOOL_ADDRESS_PC, is_elf = file->format == DUMPED_ELF;
    uint64_t instruction = link_address - !is_pc;
    struct record symbol;
    bool has_symbol = us_find_symbol_record(file, instruction, &symbol);
    struct bytes name = has_symbol ? cursor_rest(&symbol.rest) : (struct bytes){0};
    enum lookup result = us_find_table_row(module, instruction, row);

    /* A call overwrites lr, so a caller's rule cannot rely on it. It stands for DWARF's "none". */
    bool lacks_link = result == LOOKUP_FOUND && !is_pc && arch_has_link_register(arch) &&
                      row->registers[arch->return_column].kind == RULE_UNCHANGED;
    if (is_root(file, name) ||
        (lacks_link && is_elf &&
         (is_named(name, "thread_start") || bytes_begin_with(file->name, "libc.so")))) {
        describe_root(arch, instruction, row);
        row->method = UNSPOOL_METHOD_BREAKPAD;
        return LOOKUP_FOUND;
    }
    if (result == LOOKUP_NOT_COVERED && is_pc &&
        (is_windows_leaf(file, arch) || bytes_begin_with(name, "<.plt") ||
         (has_symbol && symbol.start == link_address))) {
        describe_entry(arch, link_address, UNSPOOL_METHOD_BREAKPAD, row);
        row->holds_only_at_calls = true;
        row->is_rough = !is_windows_leaf(file, arch) || arch_has_link_register(arch);
        return LOOKUP_FOUND;
    }
    if (result != LOOKUP_FOUND || lacks_link || !is_elf)
        return lacks_link ? LOOKUP_NOT_COVERED : result;
    if (is_pc && !arch_has_link_register(arch))
        mend_plt(module, arch, link_address, &room->row, row);
    row->is_rough = may_outlast_its_register(arch, row);
    return LOOKUP_FOUND;
}

static bool owns(const struct object *binary)
{
    return binary->breakpad != NULL;
}

const struct platform us_breakpad_platform = {owns, find_row};
