/*
 * Prologues, epilogues, and the code that shrink-wrapping leaves outside them.
 *
 * The table holds at every call, and nothing is left of a frame at a return. So a path from the pc
 * to either gives a sure answer, however large the function is and however it came to that pc.
 */
#include "unwind/macho/macho.h"

enum {
    LONGEST_EPILOGUE = 128, /* Bytes, on arm64. */
};

struct inquiry {
    struct path_search *search;
    uint64_t pc;
    const struct row *body; /* May be NULL. */
    bool has_frame_pointer; /* At the pc, by the latest analysis that gave a row. */
};

/* A function with no frame may be the outlined end of others, which jump to it with theirs. */
static bool makes_own_frame(const struct path_search *search, uint64_t function)
{
    struct row row;
    return us_find_table_row(search->module, function, &row) == LOOKUP_FOUND &&
           (row.method != UNSPOOL_METHOD_COMPACT_UNWIND || row_has_frame(search->arch, &row));
}

/* An indirect jump that follows this is a tail call, and any other goes to a label. */
static bool has_taken_frame_down(const struct inquiry *inquiry)
{
    const struct arch *arch = inquiry->search->arch;
    const struct value *registers = inquiry->search->tracker->registers;
    if (inquiry->body && inquiry->body->cfa.base == arch->fp)
        return registers[arch->fp].is_loaded;
    return registers[arch->sp].base == arch->fp || registers[arch->sp].offset > 0;
}

static bool follow(struct path_search *search, uint16_t last_block)
{
    return us_paths_follow_ahead(search, UNSPOOL_ADDRESS_PC, last_block);
}

static bool analyse_to_call(struct path_search *search, uint16_t block, uint64_t return_address,
                            struct row *row)
{
    struct row at_call;
    return us_find_table_row(search->module, return_address - 1, &at_call) == LOOKUP_FOUND &&
           follow(search, block) && us_row_before_call(search->tracker, &at_call, row);
}

static bool find_path_ahead(struct inquiry *inquiry, bool is_past_epilogue, struct row *row)
{
    struct path_search *search = inquiry->search;
    uint16_t tail_call = NO_BLOCK;
    struct instruction last;
    uint64_t next;
    us_paths_begin(search, inquiry->pc, 0, 0);
    for (uint16_t block; (block = us_paths_explore(search, &last, &next)) != NO_BLOCK;) {
        bool is_tail_call = last.flow == FLOW_JUMP && us_begins_function(search, last.target);
        bool leaves =
            last.flow == FLOW_RETURN || (is_tail_call && makes_own_frame(search, last.target));
        if (last.flow == FLOW_CALL) {
            if (analyse_to_call(search, block, next, row))
                return true;
        } else if (leaves || (last.flow == FLOW_INDIRECT && !last.is_switch)) {
            if (follow(search, block) &&
                (leaves || is_past_epilogue || has_taken_frame_down(inquiry)) &&
                us_row_before_return(search->tracker, row))
                return true;
        } else {
            us_paths_add_successors(search, block, &last, next);
            tail_call = is_tail_call ? block : tail_call;
        }
    }
    return tail_call != NO_BLOCK && follow(search, tail_call) &&
           us_row_before_return(search->tracker, row);
}

static bool analyse_ahead(struct inquiry *inquiry, bool is_past_epilogue, struct row *row)
{
    inquiry->search->must_be_certain = true;
    bool is_found = find_path_ahead(inquiry, is_past_epilogue, row);
    inquiry->has_frame_pointer = is_found && !inquiry->search->tracker->has_made_frame;
    return is_found;
}

bool us_follow_from_start(struct path_search *search, uint64_t link_address,
                          unspool_address_kind kind)
{
    const struct symbol *function =
        us_function_at(search, link_address - (kind == UNSPOOL_ADDRESS_RETURN));
    if (!function)
        return false;
    us_paths_begin(search, function->link_address, function->link_address + function->size,
                   link_address);
    return us_paths_follow_to_goal(search, kind);
}

static bool analyse_from_start(struct inquiry *inquiry, bool must_be_certain, struct row *row)
{
    struct path_search *search = inquiry->search;
    search->must_be_certain = must_be_certain;
    if (!us_follow_from_start(search, inquiry->pc, UNSPOOL_ADDRESS_PC) ||
        !us_row_after_entry(search->tracker, 0, row))
        return false;
    inquiry->has_frame_pointer =
        search->tracker->registers[search->arch->fp].base == search->arch->sp;
    return true;
}

/* Reads the instructions that fall through to the pc, for where no path to it was found. */
static bool is_past_epilogue(const struct inquiry *inquiry)
{
    const struct path_search *search = inquiry->search;
    const struct symbol *function = us_function_at(search, inquiry->pc);
    uint64_t size = function ? inquiry->pc - function->link_address : 0;
    if (arch_has_link_register(search->arch))
        size = MIN(size, LONGEST_EPILOGUE);
    struct cursor from_start = code_at(search, inquiry->pc - size);
    struct cursor code = cursor_take(&from_start, size);
    us_tracker_begin(search->tracker, search->arch);
    for (unsigned budget = MOST_INSTRUCTIONS; cursor_left(&code) && budget; budget--) {
        struct instruction instruction = {0};
        search->arch->decode(&code, 0, &instruction);
        /* arm64e checks the return address before a tail call, and branches over a trap. */
        if (instruction.flow == FLOW_NEXT || instruction.flow == FLOW_BRANCH ||
            instruction.flow == FLOW_STOP)
            us_tracker_apply(search->tracker, &instruction);
        else
            us_tracker_begin(search->tracker, search->arch);
    }
    return !code.failed && !cursor_left(&code) && has_taken_frame_down(inquiry);
}

static bool is_same_cfa(struct rule a, struct rule b)
{
    return a.base == b.base && a.offset == b.offset;
}

static bool is_in_body(const struct inquiry *inquiry, const struct row *row)
{
    const struct arch *arch = inquiry->search->arch;
    const struct row *body = inquiry->body;
    for (unsigned number = 0; number < ROW_REGISTERS; number++) {
        if (rule_is_in_memory(body->registers[number]) != rule_is_in_memory(row->registers[number]))
            return false;
    }
    if (row->registers[arch->return_column].kind == RULE_IS_REGISTER)
        return false;
    if (body->cfa.base == arch->fp)
        return inquiry->has_frame_pointer;
    return is_same_cfa(body->cfa, row->cfa);
}

bool us_analyse_edges(struct path_search *search, uint64_t pc, const struct row *body,
                      struct row *row)
{
    struct inquiry inquiry = {search, pc, body, false};
    bool is_found = analyse_ahead(&inquiry, false, row);
    /* The rest of a prologue may probe the stack in a loop, or save by sp what is found by fp. */
    if (is_found ? us_tracker_has_saved(search->tracker) : body != NULL)
        is_found |= analyse_from_start(&inquiry, is_found, row);
    if (!is_found && is_past_epilogue(&inquiry))
        is_found = analyse_ahead(&inquiry, true, row);
    return is_found && !(body && is_in_body(&inquiry, row));
}

static bool analyse_to_any_return(struct path_search *search, uint64_t link_address,
                                  struct row *row)
{
    struct instruction last;
    uint64_t next;
    us_paths_begin(search, link_address, 0, 0);
    for (uint16_t block; (block = us_paths_explore(search, &last, &next)) != NO_BLOCK;) {
        if (last.flow == FLOW_RETURN)
            return follow(search, block) && us_row_before_return(search->tracker, row);
        us_paths_add_successors(search, block, &last, next);
    }
    return false;
}

bool us_overrule_stack_depth(struct path_search *search, uint64_t link_address,
                             unspool_address_kind kind, struct rule doubted, struct row *row)
{
    search->must_be_certain = false;
    if (!us_follow_from_start(search, link_address, kind) ||
        !us_row_after_entry(search->tracker, 0, row) || is_same_cfa(row->cfa, doubted))
        return false;
    struct rule from_start = row->cfa;
    return analyse_to_any_return(search, link_address, row) && is_same_cfa(row->cfa, from_start);
}
