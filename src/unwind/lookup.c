#include "unwind/lookup.h"

#include <stdlib.h>

#include "unwind/analysis/new_threads.h"
#include "unwind/analysis/wrong_tables.h"
#include "unwind/roots.h"

enum {
    LONGEST_CLONE = 256,
    LONGEST_TRAMPOLINE_START = 8, /* What comes before its system call. */
};

/* In order of preference. */
static const struct table_format *const formats[] = {
    &us_eh_frame_format,    &us_go_format,
#if UNSPOOL_WITH_MACHO
    &us_compact_format,     &us_apple_eh_frame_format,
#endif
#if UNSPOOL_WITH_PE
    &us_pdata_format,       &us_frame_data_format,
#endif
    &us_debug_frame_format, &us_separate_debug_frame_format,
    &us_sframe_format,      &us_exidx_format,
#if UNSPOOL_WITH_BREAKPAD
    &us_stack_win_format,   &us_stack_cfi_format,
#endif
};

/* The first that owns a binary finds its rows. Any other binary is Linux's. */
static const struct platform *const platforms[] = {
#if UNSPOOL_WITH_MACHO
    &us_apple_platform,
#endif
#if UNSPOOL_WITH_PE
    &us_windows_platform,
#endif
#if UNSPOOL_WITH_BREAKPAD
    &us_breakpad_platform,
#endif
    NULL,
};

_Static_assert(COUNT_OF(formats) <= TABLE_FORMAT_COUNT, "each format needs its room");

static void release_tables(void *data)
{
    struct tables *tables = data;
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        if (tables->exists[i] && formats[i]->close)
            formats[i]->close(&tables->rooms[i]);
    }
    free(tables);
}

static const void *table_of(unspool_module *module, size_t format)
{
    struct attachment *attachment = &module->unwind_tables;
    if (once_begin(&attachment->made)) {
        if (!attachment->data)
            attachment->data = calloc(1, sizeof(struct tables));
        if (!attachment->data)
            us_object_lacks_memory(module->binary, "its unwind tables");
        else
            heap_count_add(&module->index_size, sizeof(struct tables));
        attachment->release = release_tables;
        us_once_end(&attachment->made);
    }
    struct tables *tables = attachment->data;
    if (tables && once_begin(&tables->opened[format])) {
        tables->exists[format] = formats[format]->open(module, &tables->rooms[format]);
        us_once_end(&tables->opened[format]);
    }
    return tables && tables->exists[format] ? &tables->rooms[format] : NULL;
}

void unspool_module_prepare(unspool_module *module)
{
    for (size_t i = 0; i < COUNT_OF(formats); i++)
        table_of(module, i);
    us_module_symbols(module);
}

static enum lookup find_in_tables(unspool_module *module, uint64_t link_address, bool is_pc,
                                  struct row *row)
{
    enum lookup outcome = LOOKUP_NOT_COVERED;
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        const void *table = table_of(module, i);
        if (!table)
            continue;
        enum lookup result = is_pc && formats[i]->find_at_pc
                                 ? formats[i]->find_at_pc(table, link_address, row)
                                 : formats[i]->find(table, link_address, row);
        if (result == LOOKUP_FOUND)
            return result;
        if (result == LOOKUP_DAMAGED)
            outcome = result;
    }
    return outcome;
}

enum lookup us_find_table_row(unspool_module *module, uint64_t link_address, struct row *row)
{
    return find_in_tables(module, link_address, false, row);
}

bool us_find_table_function(unspool_module *module, uint64_t link_address, uint64_t *start)
{
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        const void *table = formats[i]->find_function ? table_of(module, i) : NULL;
        if (table && formats[i]->find_function(table, link_address, start))
            return true;
    }
    return false;
}

bool us_find_trampoline_row(const struct arch *arch, struct bytes code, size_t offset,
                            unspool_address_kind kind, struct row *row)
{
    size_t most_done = kind == UNSPOOL_ADDRESS_PC ? MIN(LONGEST_TRAMPOLINE_START, offset) : 0;
    begin_row(arch, 0, UNSPOOL_METHOD_SIGNAL_CONTEXT, row);
    row->return_column = arch->pc;
    row->is_signal_frame = true;
    for (size_t done = 0; done <= most_done; done++) {
        struct cursor start = cursor_at(code, offset - done);
        if (arch->read_signal_trampoline(cursor_rest(&start), done, row))
            return true;
    }
    return false;
}

static bool find_signal_trampoline(const unspool_module *module, const struct arch *arch,
                                   uint64_t link_address, unspool_address_kind kind,
                                   struct row *row)
{
    const struct segment *segment = us_object_segment_at(module->binary, link_address);
    if (!segment ||
        !us_find_trampoline_row(arch, segment->contents,
                                (size_t)(link_address - segment->link_address), kind, row))
        return false;
    row->start = link_address;
    row->end = link_address + 1;
    return true;
}

bool us_is_in_signal_trampoline(const unspool_module *module, uint64_t link_address)
{
    const struct arch *arch = us_arch(module->binary->arch);
    struct row row;
    return arch && find_signal_trampoline(module, arch, link_address, UNSPOOL_ADDRESS_PC, &row);
}

/* Whether a pc where the analysis failed may be before a prologue or past an epilogue. */
static bool may_lack_frame(unspool_module *module, uint64_t pc, const struct row *row)
{
    return row->holds_only_at_calls && row->cfa.offset && !row->function_start &&
           !us_symbol_at(us_module_symbols(module), pc);
}

enum lookup us_prefer_analysis(unspool_module *module, const struct arch *arch,
                               uint64_t link_address, unspool_address_kind kind,
                               struct lookup_room *room, enum lookup result, struct row *row)
{
    if (!us_analyse(module, arch, link_address, kind, &room->analysis, &room->row))
        return result == LOOKUP_FOUND && may_lack_frame(module, link_address, row)
                   ? LOOKUP_NOT_COVERED
                   : result;
    *row = room->row;
    return LOOKUP_FOUND;
}

enum lookup us_find_usual_row(unspool_module *module, const struct arch *arch,
                              uint64_t link_address, unspool_address_kind kind, analyse_fn *analyse,
                              struct lookup_room *room, struct row *row)
{
    struct row *other = &room->row;
    uint64_t instruction = link_address - (kind == UNSPOOL_ADDRESS_RETURN);
    enum lookup result = find_in_tables(module, instruction, kind == UNSPOOL_ADDRESS_PC, row);
    bool is_inside_row = result == LOOKUP_FOUND && link_address < row->end;
    if (us_is_unmarked_root(module, arch, link_address, kind, is_inside_row, other)) {
        describe_root(arch, instruction, row);
        return LOOKUP_FOUND;
    }
    if (result == LOOKUP_FOUND && arch->correct_row)
        arch->correct_row(module, row);

    /* No call precedes a trampoline, so the row before it may belong to another function. The rows
     * that Arm's trampolines have do not say that the caller was interrupted. */
    if ((!is_inside_row || arch_has_link_register(arch)) &&
        find_signal_trampoline(module, arch, link_address, kind, other)) {
        *row = *other;
        return LOOKUP_FOUND;
    }

    if (result == LOOKUP_FOUND && kind == UNSPOOL_ADDRESS_PC && us_is_doubtful(arch, row) &&
        us_overrule_table(module, arch, link_address, kind, row, false, &room->analysis, other)) {
        *row = *other;
        return LOOKUP_FOUND;
    }
    if (result == LOOKUP_FOUND && arch_has_link_register(arch) &&
        us_misses_saved_link(module, arch, link_address, kind, row))
        row->is_rough = row->holds_only_at_calls = true;

    bool is_rough = result == LOOKUP_FOUND &&
                    (row->is_rough || (row->holds_only_at_calls && kind == UNSPOOL_ADDRESS_PC));
    if ((result != LOOKUP_NOT_COVERED && !is_rough) || module->binary->is_generated ||
        !us_object_is_code(module->binary, instruction))
        return result;
    begin_row(arch, instruction, UNSPOOL_METHOD_INSTRUCTIONS, other);
    if (is_rough && row->holds_only_at_calls) {
        other->function_start = row->function_start;
        other->function_end = row->function_end;
    }
    return analyse(module, arch, link_address, kind, room, result, row);
}

/* C libraries leave the code after clone's system call out of their tables, or give it no frame. */
static bool may_be_in_clone(const struct arch *arch, enum lookup result, const struct row *row)
{
    if (result != LOOKUP_FOUND)
        return result == LOOKUP_NOT_COVERED;
    return !row_end_of_walk(row) && (row->method == UNSPOOL_METHOD_INSTRUCTIONS ||
                                     (arch_has_link_register(arch) && !row->cfa.offset &&
                                      row->function_end - row->function_start < LONGEST_CLONE));
}

static enum lookup find_linux_row(unspool_module *module, const struct arch *arch,
                                  uint64_t link_address, unspool_address_kind kind,
                                  struct lookup_room *room, struct row *row)
{
    enum lookup result =
        us_find_usual_row(module, arch, link_address, kind, us_prefer_analysis, room, row);
    enum clone_part part = may_be_in_clone(arch, result, row)
                               ? us_part_of_clone(module, arch, link_address, kind, &room->analysis)
                               : CLONE_PART_NONE;
    if (part == CLONE_PART_CHILD) {
        describe_root(arch, link_address - (kind == UNSPOOL_ADDRESS_RETURN), row);
        return LOOKUP_FOUND;
    }
    if (part == CLONE_PART_SHARED) {
        row->follows_clone = true;
        row->start = link_address;
        row->end = link_address + 1;
    }
    return result;
}

enum lookup us_find_row(unspool_module *module, uint64_t link_address, unspool_address_kind kind,
                        struct lookup_room *room, struct row *row)
{
    const struct arch *arch = us_arch(module->binary->arch);
    if (!arch)
        return LOOKUP_NOT_COVERED;
    for (const struct platform *const *platform = platforms; *platform; platform++) {
        if ((*platform)->owns(module->binary))
            return (*platform)->find_row(module, arch, link_address, kind, room, row);
    }
    return find_linux_row(module, arch, link_address, kind, room, row);
}

void us_each_row(unspool_module *module, row_fn *visit, void *context)
{
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        const void *table = table_of(module, i);
        if (table && !formats[i]->each_row(table, visit, context))
            return;
    }
}
