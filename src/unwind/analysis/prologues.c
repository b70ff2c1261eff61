#include "unwind/analysis/prologues.h"

enum {
    MOST_PROLOGUES = 3,
    MOST_BEFORE_PUSH = 6, /* Instructions. */
};

/* For reading backward. A constant that looks like a push counts as a function's end. */
static void decode_at(const struct path_search *search, uint64_t address,
                      struct instruction *instruction)
{
    struct cursor code = code_at(search, address);
    const struct arch *arch = search->arch;
    *instruction = (struct instruction){0};
    arch->decode(&code, address, instruction);
    bool moves_sp = instruction->effect_count && instruction->effects[0].reg == arch->sp;
    if (moves_sp && arch->begins_literal_pool &&
        arch->begins_literal_pool(search->module->binary, address & ~UINT64_C(2)))
        *instruction = (struct instruction){.flow = FLOW_RETURN};
}

static uint64_t shortest_instruction(uint64_t address)
{
    return address & 1 ? 2 : 4;
}

/* Before its push of lr, a function may make room for arguments that came in registers. */
static uint64_t start_of_prologue(const struct path_search *search, uint64_t push)
{
    uint64_t start = push, step = shortest_instruction(push);
    for (uint64_t back = step; back <= step * MOST_BEFORE_PUSH; back += step) {
        struct instruction instruction;
        decode_at(search, push - back, &instruction);
        const struct effect *first = &instruction.effects[0];
        bool moves_sp = first->kind == EFFECT_SET && first->reg == search->arch->sp;
        if (instruction.flow == FLOW_RETURN || instruction.flow == FLOW_INDIRECT ||
            (moves_sp && first->offset >= 0))
            break;
        start = moves_sp ? push - back : start;
    }
    return start;
}

static bool saves_link_register(const struct path_search *search, uint64_t address)
{
    struct instruction instruction;
    decode_at(search, address, &instruction);
    const struct effect *first = &instruction.effects[0];
    /* aarch64 may make the whole frame first, and then store fp and lr as a pair. */
    bool stores_record = first->reg == search->arch->fp && !search->arch->has_thumb &&
                         start_of_prologue(search, address) != address;
    return us_stores_link_register(search->arch, &instruction) &&
           (first->reg == search->arch->sp || stores_record);
}

/* Whether the code ahead makes a call before any push of lr, so that lr must be saved by now. */
static bool has_saved_link_register(struct path_search *search, uint64_t pc)
{
    struct instruction last;
    uint64_t next;
    search->begins_after_call = true; /* Then a path stops at a push of lr. */
    us_paths_begin(search, pc, 0, 0);
    search->begins_after_call = false;
    for (uint16_t index; (index = us_paths_explore(search, &last, &next)) != NO_BLOCK;) {
        if (last.flow == FLOW_CALL)
            return true;
        if (last.flow != FLOW_INDIRECT || last.is_switch)
            us_paths_add_successors(search, index, &last, next);
    }
    return false;
}

/* After a push of lr: whether the path has passed no call, or has taken the whole frame down. */
static bool is_in_own_frame(const struct tracker *tracker)
{
    const struct arch *arch = tracker->arch;
    struct value sp = tracker->registers[arch->sp];
    if (sp.base == arch->sp && !sp.offset)
        return true;
    return !tracker->has_called && !tracker->has_just_popped;
}

/* Past a call, a push may be the previous function's, unless this one must have made one too. */
bool us_analyse_from_prologue(struct path_search *search, uint64_t address,
                              unspool_address_kind kind, struct row *row)
{
    uint64_t step = shortest_instruction(address);
    unsigned tries = arch_has_link_register(search->arch) ? MOST_PROLOGUES : 0;
    bool has_pushed =
        tries && (kind == UNSPOOL_ADDRESS_RETURN || has_saved_link_register(search, address));
    search->is_start_guessed = true;
    for (uint64_t back = step; tries && back < FURTHEST_PROLOGUE; back += step) {
        if (!saves_link_register(search, address - back))
            continue;
        us_paths_begin(search, start_of_prologue(search, address - back),
                       address + FURTHEST_PROLOGUE, address);
        if (us_paths_follow_to_goal(search, kind) &&
            (has_pushed || is_in_own_frame(search->tracker)) &&
            us_row_after_entry(search->tracker, 0, row))
            return true;
        tries--;
    }
    return false;
}
