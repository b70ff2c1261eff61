/* Chooses between the table and the instructions, and knows the system's own frames. */
#include "object/macho/macho.h"
#include "unwind/macho/macho.h"

enum {
    /* The layouts of xnu's signal frames. */
    ARM64_UCONTEXT = 104,   /* Above the sp that _sigtramp starts with. */
    X86_64_UCONTEXT_IN = 8, /* r8, its fifth argument. */
    UCONTEXT_MCONTEXT = 48,
    MCONTEXT_REGISTERS = 16,

    PUSHED_FOR_BINDER = 16,
};

static void describe_stub(const struct arch *arch, int32_t pushed, struct row *row)
{
    row->cfa = rule_is_register(arch->sp, pushed);
    if (!arch_has_link_register(arch)) {
        row->cfa.offset += arch->word_size;
        row->registers[arch->pc] = rule_at_cfa(-arch->word_size);
    }
}

/* __stub_helper has a shared part that goes on to dyld, and then a part for each function. */
static int32_t pushed_by_stub_helper(const struct arch *arch, uint64_t offset)
{
    enum {
        ARM64_AFTER_STP = 12,
        ARM64_SHARED_SIZE = 24,
        X86_64_AFTER_SHARED_PUSH = 9,
        X86_64_SHARED_SIZE = 16,
        X86_64_OWN_SIZE = 10, /* A push and a jump. */
    };
    if (arch_has_link_register(arch))
        return offset >= ARM64_AFTER_STP && offset < ARM64_SHARED_SIZE ? PUSHED_FOR_BINDER : 0;
    if (offset < X86_64_SHARED_SIZE)
        return offset < X86_64_AFTER_SHARED_PUSH ? arch->word_size : PUSHED_FOR_BINDER;
    return (offset - X86_64_SHARED_SIZE) % X86_64_OWN_SIZE ? arch->word_size : 0;
}

static bool find_stub(const struct path_search *search, uint64_t pc, struct row *row)
{
    const struct object *binary = search->module->binary;
    for (size_t i = 0; i < binary->sections.count; i++) {
        const struct section *section = &binary->sections.items[i];
        uint64_t offset = pc - section->link_address;
        if (offset >= section->size)
            continue;
        bool is_helper = strcmp(section->name, ".stub_helper") == 0;
        if (is_helper || section->type == SECTION_OF_STUBS ||
            strcmp(section->name, ".objc_stubs") == 0) {
            describe_stub(search->arch, is_helper ? pushed_by_stub_helper(search->arch, offset) : 0,
                          row);
            return true;
        }
    }
    return false;
}

/* dyld and the kernel enter these with no caller. */
static bool is_root(const struct object *binary, const char *name)
{
    return binary->is_of_apple_system &&
           (strcmp(name, "start") == 0 || strcmp(name, "thread_start") == 0 ||
            strcmp(name, "start_wqthread") == 0);
}

/* Given where the ucontext is. The machine context that it points to serves as the CFA. */
static void describe_signal_frame(const struct arch *arch, struct rule ucontext, struct row *row)
{
    static const uint8_t x86_64_order[] = {0, 3,  2,  1,  5,  4,  6,  7, 8,
                                           9, 10, 11, 12, 13, 14, 15, 16};
    row->method = UNSPOOL_METHOD_SIGNAL_CONTEXT;
    row->cfa = rule_at_register(ucontext.base, ucontext.offset + UCONTEXT_MCONTEXT);
    for (int32_t i = 0; i <= arch->pc; i++)
        row->registers[arch_has_link_register(arch) ? i : x86_64_order[i]] =
            rule_at_cfa(MCONTEXT_REGISTERS + 8 * i);
    row->return_column = arch->pc;
    row->is_signal_frame = true;
    row->has_signed_pointers = arch->signs_addresses;
}

/* The table that x86-64's has holds only at its calls, and adds one to the pc. */
static bool find_x86_64_signal_frame(struct path_search *search, uint64_t link_address,
                                     unspool_address_kind kind, struct row *row)
{
    unsigned holder = us_follow_from_start(search, link_address, kind)
                          ? us_tracker_holder_of(search->tracker, X86_64_UCONTEXT_IN)
                          : REGISTER_UNKNOWN;
    if (holder != REGISTER_UNKNOWN)
        describe_signal_frame(search->arch, rule_is_register(holder, 0), row);
    return holder != REGISTER_UNKNOWN;
}

static enum lookup find_ordinary_row(struct path_search *search, uint64_t link_address,
                                     unspool_address_kind kind, struct lookup_room *room,
                                     struct row *row)
{
    unspool_module *module = search->module;
    const struct arch *arch = search->arch;
    uint64_t instruction = link_address - (kind == UNSPOOL_ADDRESS_RETURN);
    enum lookup result = us_find_table_row(module, instruction, row);
    if (result == LOOKUP_DAMAGED || !us_object_is_code(module->binary, instruction))
        return result;
    bool has_row = result == LOOKUP_FOUND;
    bool is_at_call =
        kind == UNSPOOL_ADDRESS_RETURN && !us_follows_outlined_call(search, link_address);
    /* A leaf's entry may have been stretched over a neighbour that has none. */
    if (has_row && is_at_call && row->method == UNSPOOL_METHOD_COMPACT_UNWIND &&
        row->registers[arch->return_column].kind == RULE_UNCHANGED)
        has_row = false;
    bool is_sure = has_row && !row->is_rough && (is_at_call || !row->holds_only_at_calls);
    /* clang counts pushes in the order of the code, which is wrong past a jump to a shared pop. */
    bool counts_pushes = has_row && row->method == UNSPOOL_METHOD_EH_FRAME &&
                         !arch_has_link_register(arch) && row->cfa.kind == RULE_IS_REGISTER &&
                         row->cfa.base == arch->sp && !row_end_of_walk(row);

    struct row *other = &room->row;
    begin_row(arch, instruction, UNSPOOL_METHOD_INSTRUCTIONS, other);
    const struct row *body = has_row && !row->is_rough ? row : NULL;
    if (!is_sure &&
        ((!is_at_call && us_analyse_edges(search, link_address, body, other)) ||
         (!body && us_analyse(module, arch, link_address, kind, &room->analysis, other)))) {
        *row = *other;
        has_row = true;
    }
    if (counts_pushes && us_overrule_stack_depth(search, link_address, kind, row->cfa, other))
        *row = *other;
    return has_row ? LOOKUP_FOUND : LOOKUP_NOT_COVERED;
}

static enum lookup find_row(unspool_module *module, const struct arch *arch, uint64_t link_address,
                            unspool_address_kind kind, struct lookup_room *room, struct row *row)
{
    struct path_search search;
    init_search(&search, module, arch, &room->analysis);
    search.knows_switches = true;
    uint64_t instruction = link_address - (kind == UNSPOOL_ADDRESS_RETURN);
    const struct symbol *function = us_function_at(&search, instruction);
    const char *name = function ? function->name : "";
    bool is_trampoline = strcmp(name, "_sigtramp") == 0;

    begin_row(arch, instruction, UNSPOOL_METHOD_INSTRUCTIONS, row);
    if (is_root(module->binary, name)) {
        row->end_of_walk = UNSPOOL_END_ROOT;
        return LOOKUP_FOUND;
    }
    if (kind == UNSPOOL_ADDRESS_PC && find_stub(&search, link_address, row))
        return LOOKUP_FOUND;
    if (strcmp(name, "dyld_stub_binder") == 0 &&
        us_follow_from_start(&search, link_address, kind) &&
        us_row_after_entry(search.tracker, PUSHED_FOR_BINDER, row))
        return LOOKUP_FOUND;
    if (is_trampoline && !arch_has_link_register(arch))
        return find_x86_64_signal_frame(&search, link_address, kind, row) ? LOOKUP_FOUND
                                                                          : LOOKUP_NOT_COVERED;

    enum lookup result = find_ordinary_row(&search, link_address, kind, room, row);
    if (is_trampoline && result == LOOKUP_FOUND && row->cfa.kind == RULE_IS_REGISTER &&
        row->cfa.offset < INT16_MAX)
        describe_signal_frame(
            arch, rule_is_register(row->cfa.base, row->cfa.offset + ARM64_UCONTEXT), row);
    return result;
}

static bool owns(const struct object *binary)
{
    return binary->is_apple;
}

const struct platform us_apple_platform = {owns, find_row};
