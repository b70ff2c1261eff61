#include "unwind/analysis/wrong_tables.h"

#include "unwind/analysis/paths.h"

enum {
    LONGEST_OUTLINED_RUN = 128, /* Bytes. */
    MOST_IN_HELPER = 400,       /* Instructions. */
};

static bool can_be_checked(const struct row *row)
{
    return row->function_end && row->cfa.kind == RULE_IS_REGISTER && !row->is_signal_frame &&
           !row_end_of_walk(row);
}

static bool may_be_outlined(const struct arch *arch, const struct row *row)
{
    return arch_has_link_register(arch) && !row_has_frame(arch, row) &&
           row->start == row->function_start && row->end == row->function_end &&
           row->end - row->start <= LONGEST_OUTLINED_RUN;
}

bool us_is_doubtful(const struct arch *arch, const struct row *row)
{
    return row->start == row->function_start && can_be_checked(row) &&
           (row_has_frame(arch, row) || may_be_outlined(arch, row));
}

bool us_misses_saved_link(const unspool_module *module, const struct arch *arch,
                          uint64_t link_address, unspool_address_kind kind, const struct row *row)
{
    if (row->is_signal_frame || row->end_of_walk ||
        row->registers[row->return_column].kind != RULE_UNCHANGED ||
        (!row->function_end && row->method != UNSPOOL_METHOD_ARM_EXIDX))
        return false;
    /* On Arm, tables that are exact at a pc come from gcc, which outlines nothing. */
    if (kind == UNSPOOL_ADDRESS_RETURN || arch->has_thumb)
        return kind == UNSPOOL_ADDRESS_RETURN;
    struct cursor code = cursor_over(us_object_bytes_at(module->binary, link_address));
    struct instruction next = {0};
    arch->decode(&code, link_address, &next);
    return next.flow == FLOW_CALL || changed_registers(&next) >> arch->return_column & 1;
}

static bool analyse_to_sure_return(struct path_search *search, unspool_address_kind kind,
                                   bool is_outlined, struct row *row)
{
    struct instruction *last = &search->scratch->explored;
    uint64_t next;
    for (uint16_t index; (index = us_paths_explore(search, last, &next)) != NO_BLOCK;) {
        bool returns = last->flow == FLOW_RETURN && last->pops != POPS_UNKNOWN;
        /* An outlined run is straight, so any jump that ends it is a tail call. */
        if (returns || (is_outlined && (last->flow == FLOW_JUMP || last->flow == FLOW_INDIRECT)))
            return us_paths_follow_ahead(search, kind, index) &&
                   !us_tracker_is_as_at_call(search->tracker) &&
                   us_row_before_return(search->tracker, row);
        if (is_outlined)
            return false;
        if (last->flow != FLOW_INDIRECT)
            us_paths_add_successors(search, index, last, next);
    }
    return false;
}

/* Code that returns to an address of its own making, as a context switch does, proves nothing. */
static bool returns_to_caller(const struct arch *arch, const struct row *row)
{
    struct rule link = row->registers[arch->return_column];
    if (row->cfa.base != arch->sp && row->cfa.base != arch->fp)
        return false;
    return link.kind == RULE_AT_CFA ||
           (link.kind == RULE_UNCHANGED && arch_has_link_register(arch));
}

bool us_overrule_table(unspool_module *module, const struct arch *arch, uint64_t link_address,
                       unspool_address_kind kind, const struct row *row, bool proven_wrong,
                       struct analysis_room *room, struct row *better)
{
    struct path_search search;
    init_search(&search, module, arch, room);
    search.function_end = row->function_end;
    search.must_be_certain = !proven_wrong;
    if (!can_be_checked(row) || module->binary->is_generated || module->binary->callees_pop ||
        !us_add_instruction_set(&search, kind, &link_address) ||
        (kind == UNSPOOL_ADDRESS_RETURN && us_is_past_function(&search, link_address)))
        return false;
    us_paths_begin(&search, link_address, 0, 0);
    if (!proven_wrong)
        search.budget = MOST_IN_HELPER;
    begin_row(arch, without_mode(arch, link_address) - (kind == UNSPOOL_ADDRESS_RETURN),
              UNSPOOL_METHOD_INSTRUCTIONS, better);
    if (!analyse_to_sure_return(&search, kind, may_be_outlined(arch, row), better) ||
        !returns_to_caller(arch, better))
        return false;
    /* Rules from different registers may well be equal, but not if only one has a frame. */
    if (better->cfa.base != row->cfa.base)
        return proven_wrong || !row_has_frame(arch, better);
    return memcmp(&better->cfa, &row->cfa, sizeof row->cfa) != 0;
}
