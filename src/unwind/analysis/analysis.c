/* Chooses where to read code with no table from, and where to. */
#include "unwind/analysis/paths.h"
#include "unwind/analysis/prologues.h"
#include "unwind/lookup.h"

enum {
    LONGEST_ENTRY_STUB = 128,
    MOST_OWNERS = 8,
};

static bool analyse_from_entry(struct path_search *search, int32_t pushed,
                               unspool_address_kind kind, struct row *row)
{
    const struct tracker *tracker = search->tracker;
    if (!us_paths_follow_to_goal(search, kind))
        return false;
    search->may_have_frame_pointer = tracker->registers[search->arch->fp].base == search->arch->sp;
    return us_row_after_entry(tracker, pushed, row);
}

/* The kernel starts a program at its entry point, so the code that follows has no caller. */
static bool is_in_entry_stub(struct path_search *search, uint64_t address,
                             unspool_address_kind kind)
{
    uint64_t entry = search->module->binary->entry_point;
    if (!entry || search->module->binary->is_entry_called || address - entry >= LONGEST_ENTRY_STUB)
        return false;
    us_paths_begin(search, entry, entry + LONGEST_ENTRY_STUB, address);
    return us_paths_follow_to_goal(search, kind);
}

/* Arm's tables hold at every call, even at one that never returns. */
static bool analyse_to_call(struct path_search *search, uint16_t block, uint64_t return_address,
                            struct row *row)
{
    const struct arch *arch = search->arch;
    struct row *at_call = &search->scratch->table_row;
    return us_find_table_row(search->module, without_mode(arch, return_address) - 1, at_call) ==
               LOOKUP_FOUND &&
           at_call->holds_only_at_calls && !at_call->is_rough &&
           at_call->return_column == arch->return_column &&
           us_paths_follow_ahead(search, UNSPOOL_ADDRESS_PC, block) &&
           us_row_before_call(search->tracker, at_call, row);
}

static bool analyse_to_return(struct path_search *search, uint64_t address,
                              unspool_address_kind kind, struct row *row)
{
    const struct tracker *tracker = search->tracker;
    struct instruction *last = &search->scratch->explored;
    uint64_t next;
    search->begins_after_call = kind == UNSPOOL_ADDRESS_RETURN;
    us_paths_begin(search, address, 0, 0);
    search->begins_after_call = false;
    for (uint16_t index; (index = us_paths_explore(search, last, &next)) != NO_BLOCK;) {
        search->doubt = search->blocks[index].doubt;
        if (last->flow == FLOW_CALL && arch_has_link_register(search->arch) &&
            kind == UNSPOOL_ADDRESS_PC && !search->doubt &&
            analyse_to_call(search, index, next, row))
            return true;
        bool leaves = last->flow == FLOW_RETURN ||
                      (last->flow == FLOW_JUMP && us_begins_function(search, last->target));
        if ((leaves || last->flow == FLOW_INDIRECT) && us_paths_follow_ahead(search, kind, index) &&
            (leaves || tracker->has_just_popped) &&
            (search->function_end || !us_tracker_is_as_at_call(tracker)) &&
            us_row_before_return(tracker, row))
            return true;
        /* With no bounds to keep to, what follows a tail call may be any function's code. */
        bool may_be_tail_call = last->flow == FLOW_INDIRECT && !last->is_switch &&
                                !search->function_end && !search->callees &&
                                !us_tracker_is_as_at_call(tracker);
        if (!leaves && !may_be_tail_call)
            us_paths_add_successors(search, index, last, next);
    }
    return false;
}

/*
 * Given the row from a function's entry, an epilogue can only add that sp comes from the frame
 * pointer. One that counts otherwise from sp is another function's, past a call that never returns.
 */
static bool prefer_frame_pointer(struct path_search *search, uint64_t address, int32_t pushed,
                                 unspool_address_kind kind, struct row *row)
{
    uint64_t entry = search->origin, end = search->end;
    struct rule cfa = row->cfa;
    if (!analyse_to_return(search, address, kind, row) || row->cfa.base != cfa.base ||
        row->cfa.offset == cfa.offset)
        return true;
    us_paths_begin(search, entry, end, address);
    return analyse_from_entry(search, pushed, kind, row);
}

/*
 * After realigning sp, a later round of a loop may reuse the register that held the old one. The
 * way to a return shows where the old sp is really kept.
 */
static bool prefer_epilogues_sp(struct path_search *search, uint64_t address,
                                unspool_address_kind kind, struct row *row)
{
    uint64_t entry = search->origin, end = search->end;
    unsigned holder = row->cfa.base;
    if (!analyse_to_return(search, address, kind, row) || row->cfa.kind == RULE_AT_REGISTER ||
        (row->cfa.base != holder && holder != search->arch->fp))
        return true;
    us_paths_begin(search, entry, end, address);
    return analyse_from_entry(search, 0, kind, row);
}

/* The stubs that bind a function on first use have no symbols, but lie at known places. */
static bool begin_in_stub(struct path_search *search, uint64_t address, int32_t *pushed)
{
    const struct arch *arch = search->arch;
    const struct section *stubs = us_object_section(search->module->binary, ".plt");
    uint64_t offset = stubs ? address - stubs->link_address : 0;
    if (!stubs || offset >= stubs->size)
        return false;
    uint64_t start = arch->stub_size ? offset - offset % arch->stub_size : 0;
    /* Where a call pushes its return address, the stub that comes to the first has pushed too. */
    *pushed = start ? 0 : arch_call_size(arch);
    us_paths_begin(search, stubs->link_address + start, stubs->link_address + stubs->size, address);
    return true;
}

/* A part that was split off a function has the frame with which that function jumps to it. */
static bool analyse_split_part(struct path_search *search, uint64_t address,
                               unspool_address_kind kind, struct row *row)
{
    const struct symbol *part =
        us_symbol_at(us_module_symbols(search->module),
                     without_mode(search->arch, address) - (kind == UNSPOOL_ADDRESS_RETURN));
    uint64_t mode = address - without_mode(search->arch, address);
    const struct symbol *owner = NULL;
    for (int i = 0; part && i < MOST_OWNERS; i++) {
        owner = us_next_owner_of_part(search, part, owner);
        if (!owner)
            break;
        us_paths_begin(search, owner->link_address + mode, 0, address);
        search->function_end = owner->link_address + owner->size;
        if (analyse_from_entry(search, 0, kind, row) &&
            (!search->may_have_frame_pointer || row->cfa.base != search->arch->sp ||
             prefer_frame_pointer(search, address, 0, kind, row)))
            return true;
    }
    return false;
}

/* clone() calls a thread's first function on an empty stack. glibc's Arm symbol ends early. */
static bool starts_threads(const struct path_search *search, uint64_t return_address)
{
    const struct symbol *function = us_function_at(search, return_address - 2);
    function = function ? function : us_function_at(search, return_address - MOST_PADDING);
    const char *name = function ? function->name + strspn(function->name, "_") : "";
    return strcmp(name, "clone") == 0 || strcmp(name, "clone3") == 0;
}

bool us_analyse(unspool_module *module, const struct arch *arch, uint64_t link_address,
                unspool_address_kind kind, struct analysis_room *room, struct row *row)
{
    struct path_search *search = &room->search;
    init_search(search, module, arch, room);
    search->callees = module->binary->callees_pop ? &room->callees : NULL;
    bool is_return = kind == UNSPOOL_ADDRESS_RETURN;
    if (!us_add_instruction_set(search, kind, &link_address))
        return false;
    uint64_t mode = link_address - without_mode(arch, link_address);
    if (is_return && us_follows_outlined_call(search, link_address))
        kind = UNSPOOL_ADDRESS_PC;
    if (is_in_entry_stub(search, link_address, kind)) {
        row->end_of_walk = UNSPOOL_END_ROOT;
        return true;
    }
    const struct symbol *function = us_function_at(search, link_address - mode - is_return);
    if (!function && !row->function_start && analyse_split_part(search, link_address, kind, row))
        return true;
    /* A PDB's public has no size, and may cover static functions that frame data tells apart. */
    if (function && search->callees && !function->is_sized &&
        row->function_start > function->link_address)
        function = NULL;
    int32_t pushed = 0;
    if (function)
        us_paths_begin(search, function->link_address + mode,
                       function->link_address + function->size, link_address);
    else if (row->function_start)
        us_paths_begin(search, row->function_start | mode,
                       row->function_end ? row->function_end : link_address + FURTHEST_PROLOGUE,
                       link_address);
    search->function_end = function && function->is_sized ? function->link_address + function->size
                                                          : row->function_end;
    search->is_in_stub =
        function ? function->is_stub : begin_in_stub(search, link_address, &pushed);
    bool has_entry = function || search->is_in_stub || row->function_start;
    bool has_row = has_entry && analyse_from_entry(search, pushed, kind, row);
    if (has_row && room->tracker.has_realigned && search->function_end && !search->callees &&
        !row->end_of_walk && row->cfa.kind == RULE_IS_REGISTER && row->cfa.base != arch->sp &&
        !(is_return && us_is_past_function(search, link_address)))
        return prefer_epilogues_sp(search, link_address, kind, row);
    if (has_row && (!search->may_have_frame_pointer || row->cfa.base != arch->sp))
        return true;
    if (is_return && starts_threads(search, link_address)) {
        row->end_of_walk = UNSPOOL_END_ROOT;
        return true;
    }
    if (is_return && us_is_past_function(search, link_address))
        return has_row;
    bool is_bounded = function || row->function_end;
    if (has_row && is_bounded && !search->callees)
        return prefer_frame_pointer(search, link_address, pushed, kind, row);
    has_row |= analyse_to_return(search, link_address, kind, row);
    /* An indirect jump may be a tail call, after which the frame is gone. */
    if (is_bounded || (has_row && search->doubt < DOUBT_OF_INDIRECT))
        return has_row;
    return us_analyse_from_prologue(search, link_address, kind, row) || has_row;
}
