#include "unwind/analysis/paths.h"

#include "unwind/analysis/dead_ends.h"
#include "unwind/analysis/jump_tables.h"

/* gcc's out-of-line part of a function is entered with a frame. Apple's is called. */
static bool is_cold_part(const struct path_search *search, const char *name)
{
    const char *mark = strstr(name, ".cold");
    return mark && !(search->module->binary->is_apple && mark[strlen(".cold")] == '.');
}

const struct symbol *us_function_at(const struct path_search *search, uint64_t address)
{
    const struct symbol *symbol =
        us_symbol_at(us_module_symbols(search->module), without_mode(search->arch, address));
    bool is_called =
        symbol && (symbol->is_function || symbol->is_stub) && !is_cold_part(search, symbol->name);
    return is_called ? symbol : NULL;
}

bool us_begins_function(const struct path_search *search, uint64_t address)
{
    const struct symbol *symbol = us_function_at(search, address);
    return symbol && symbol->link_address == without_mode(search->arch, address);
}

bool us_is_past_function(const struct path_search *search, uint64_t return_address)
{
    return without_mode(search->arch, return_address) == search->function_end ||
           us_begins_function(search, return_address);
}

bool us_follows_outlined_call(const struct path_search *search, uint64_t return_address)
{
    const struct arch *arch = search->arch;
    if (!search->module->binary->is_apple || !arch_has_link_register(arch))
        return false;
    struct cursor code = code_at(search, return_address);
    struct instruction next = {0};
    arch->decode(&code, return_address, &next);
    const struct effect *first = &next.effects[0];
    bool is_moved = next.effect_count == 1 && first->kind == EFFECT_SET;
    bool is_popped = next.effect_count == 2 && next.effects[1].reg == arch->sp;
    return first->reg == arch->return_column &&
           (is_moved || (is_popped && first->kind == EFFECT_LOAD));
}

bool us_stores_link_register(const struct arch *arch, const struct instruction *instruction)
{
    for (size_t i = 0; i < instruction->effect_count; i++) {
        const struct effect *effect = &instruction->effects[i];
        if (effect->kind == EFFECT_STORE && effect->reg == arch->return_column &&
            effect->base == arch->sp)
            return true;
    }
    return false;
}

static void add_block(struct path_search *search, uint16_t parent, uint64_t address, unsigned doubt)
{
    int64_t offset = (int64_t)(address - search->origin);
    if (offset != (int32_t)offset || (search->end && (offset < 0 || address >= search->end)) ||
        (doubt && search->must_be_certain))
        return;
    struct code_block block = {(int32_t)offset, parent, (uint8_t)MIN(doubt, UINT8_MAX),
                               .follows_call = search->begins_after_call};
    if (parent != NO_BLOCK)
        block.follows_call = search->blocks[parent].follows_call ||
                             doubt == search->blocks[parent].doubt + (unsigned)DOUBT_OF_CALL;
    for (struct code_block *known = search->blocks; known < search->blocks + search->block_count;
         known++) {
        if (known->offset == offset) {
            if (!known->is_explored && block.doubt < known->doubt)
                *known = block;
            return;
        }
    }
    if (search->block_count < MOST_BLOCKS)
        search->blocks[search->block_count++] = block;
}

void us_paths_begin(struct path_search *search, uint64_t origin, uint64_t end, uint64_t goal)
{
    search->origin = origin;
    search->end = end;
    search->goal = goal;
    search->budget = MOST_INSTRUCTIONS;
    search->block_count = 0;
    search->latest_switch = NO_BLOCK;
    add_block(search, NO_BLOCK, origin, 0);
}

/* What a call leaves in lr is of no use, so code that saves it is the next function's prologue. */
static bool has_strayed(const struct path_search *search, struct code_block *block,
                        const struct instruction *instruction)
{
    const struct arch *arch = search->arch;
    if (!block->follows_call || search->function_end || !arch_has_link_register(arch))
        return false;
    if (changed_registers(instruction) >> arch->return_column & 1)
        block->follows_call = false;
    return us_stores_link_register(arch, instruction);
}

static uint64_t read_block(struct path_search *search, uint16_t index, struct tracker *tracker,
                           struct instruction *last)
{
    struct code_block *block = &search->blocks[index];
    uint64_t address = search->origin + (uint64_t)block->offset;
    struct cursor code = code_at(search, address);
    last->flow = FLOW_NEXT;
    last->context = 0;
    last->is_switch = false;
    last->cases = 0;
    while (last->flow == FLOW_NEXT && address != search->goal) {
        uint32_t table_just_read = last->cases;
        *last = (struct instruction){.context = last->context};
        size_t left = cursor_left(&code);
        search->arch->decode(&code, address, last);
        if (code.failed || !search->budget || has_strayed(search, block, last))
            *last = (struct instruction){.flow = FLOW_STOP};
        else
            search->budget--;
        address += left - cursor_left(&code);
        if (last->flow == FLOW_INDIRECT && !last->cases)
            last->cases = table_just_read;
        if (last->flow == FLOW_CALL && us_follows_outlined_call(search, address)) {
            last->flow = FLOW_NEXT;
            clobber(last, search->arch->return_column);
        }
        if (tracker)
            us_tracker_apply(tracker, last);
    }
    return address;
}

uint16_t us_paths_explore(struct path_search *search, struct instruction *last, uint64_t *next)
{
    uint16_t best = NO_BLOCK;
    for (uint16_t i = 0; i < search->block_count; i++) {
        const struct code_block *block = &search->blocks[i];
        if (!block->is_explored && (best == NO_BLOCK || block->doubt < search->blocks[best].doubt))
            best = i;
    }
    if (best != NO_BLOCK) {
        search->blocks[best].is_explored = true;
        *next = read_block(search, best, NULL, last);
    }
    return best;
}

bool us_paths_follow(struct path_search *search, uint16_t last_block)
{
    struct instruction last = {0};
    for (uint16_t done = NO_BLOCK; done != last_block && last.flow != FLOW_STOP;) {
        uint16_t next = last_block;
        while (search->blocks[next].parent != done)
            next = search->blocks[next].parent;
        uint64_t address = read_block(search, next, search->tracker, &last);
        if (search->callees && last.flow == FLOW_CALL && next != last_block)
            us_track_return(search->callees, address, search->goal, search->tracker);
        done = next;
    }
    return last.flow != FLOW_STOP;
}

/* Returns false if the jump has no table that can be read. */
static bool add_cases(struct path_search *search, uint16_t index, const struct instruction *jump,
                      uint64_t next)
{
    const struct object *binary = search->module->binary;
    unsigned count =
        search->callees ? us_count_cases(binary, jump, us_function_at(search, next - 1)) : 0;
    for (unsigned i = 0; i < count; i++)
        add_block(search, index, us_case_of_switch(binary, jump, i),
                  search->blocks[index].doubt + DOUBT_OF_CALL);
    return count;
}

void us_paths_add_successors(struct path_search *search, uint16_t index,
                             const struct instruction *last, uint64_t next)
{
    unsigned doubt = search->blocks[index].doubt;
    /* A stub that is not yet bound jumps to its own next instruction. */
    if (last->flow == FLOW_BRANCH ||
        (last->flow == FLOW_RETURN && search->is_in_stub && search->goal))
        add_block(search, index, next, doubt);
    if (last->flow == FLOW_BRANCH ||
        (last->flow == FLOW_JUMP && !(search->goal && us_begins_function(search, last->target))))
        add_block(search, index, last->target, doubt);
    /* A call does not return into the function that it calls, or into any other. */
    uint64_t gap = last->flow == FLOW_CALL ? last->target - next : 0;
    if ((gap >= MOST_PADDING || search->goal - next < gap) &&
        us_call_may_return(search, last->target, next))
        add_block(search, index, next, doubt + DOUBT_OF_CALL);
    bool may_be_tail_call =
        search->is_start_guessed && !last->is_switch && !search->blocks[index].follows_call;
    if (last->flow == FLOW_INDIRECT && !search->knows_switches && !may_be_tail_call &&
        !add_cases(search, index, last, next))
        add_block(search, index, last->target ? last->target : next, doubt + DOUBT_OF_INDIRECT);

    if (last->is_switch && search->knows_switches)
        search->latest_switch = index;
    if (search->latest_switch != NO_BLOCK && last->flow != FLOW_CALL && last->flow != FLOW_BRANCH)
        add_block(search, search->latest_switch, next, doubt + DOUBT_OF_INDIRECT);
}

bool us_paths_follow_to_goal(struct path_search *search, unspool_address_kind kind)
{
    struct instruction last;
    uint64_t next;
    for (uint16_t index; (index = us_paths_explore(search, &last, &next)) != NO_BLOCK;) {
        /* A return address is reached through its call, though a branch may lead there too. */
        if (next == search->goal &&
            last.flow == (kind == UNSPOOL_ADDRESS_PC ? FLOW_NEXT : FLOW_CALL)) {
            us_tracker_begin(search->tracker, search->arch);
            return us_paths_follow(search, index);
        }
        us_paths_add_successors(search, index, &last, next);
    }
    return false;
}
