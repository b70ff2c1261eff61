#include "unwind/analysis/paths.h"

#include "unwind/analysis/dead_ends.h"
#include "unwind/analysis/jump_tables.h"

/*
 * For a part of a function that is jumped to with a frame, the length of that function's name; or
 * else 0. gcc, clang and BOLT make these. Apple's compiler calls its ".cold.1".
 */
static size_t length_of_owner(const struct path_search *search, const char *name)
{
    static const char *const marks[] = {".cold", ".warm", ".__part", ".eh"};
    for (const char *dot = strchr(name, '.'); dot; dot = strchr(dot + 1, '.')) {
        for (size_t i = 0; i < COUNT_OF(marks); i++) {
            size_t size = strlen(marks[i]);
            if (strncmp(dot, marks[i], size) == 0 &&
                (!dot[size] || (dot[size] == '.' && !search->module->binary->is_apple)))
                return (size_t)(dot - name);
        }
    }
    return 0;
}

/* An outlined run may be the end of functions, which jump to it with their frames. */
static bool is_outlined(const struct path_search *search, const char *name)
{
    static const char prefix[] = "OUTLINED_FUNCTION_";
    return !search->module->binary->is_apple && strncmp(name, prefix, sizeof prefix - 1) == 0;
}

const struct symbol *us_next_owner_of_part(const struct path_search *search,
                                           const struct symbol *part, const struct symbol *previous)
{
    const struct symbol_list *list = &us_module_symbols(search->module)->list;
    size_t length = length_of_owner(search, part->name);
    size_t first = previous ? (size_t)(previous - list->symbols.items) + 1 : 0;
    for (size_t i = first; length && i < list->symbols.count; i++) {
        const char *name = list->symbols.items[i].name;
        if (strncmp(name, part->name, length) == 0 && !name[length])
            return &list->symbols.items[i];
    }
    return NULL;
}

const struct symbol *us_function_at(const struct path_search *search, uint64_t address)
{
    const struct symbol *symbol =
        us_symbol_at(us_module_symbols(search->module), without_mode(search->arch, address));
    bool is_called = symbol && (symbol->is_function || symbol->is_stub) &&
                     !length_of_owner(search, symbol->name) && !is_outlined(search, symbol->name);
    return is_called ? symbol : NULL;
}

bool us_begins_function(const struct path_search *search, uint64_t address)
{
    const struct symbol *symbol = us_function_at(search, address);
    return symbol && symbol->link_address == without_mode(search->arch, address);
}

bool us_is_past_function(const struct path_search *search, uint64_t return_address)
{
    uint64_t address = without_mode(search->arch, return_address);
    if (address == search->function_end || us_begins_function(search, address))
        return true;
    const struct symbol *part = us_symbol_at(us_module_symbols(search->module), address - 1);
    return part && address == part->link_address + part->size &&
           length_of_owner(search, part->name);
}

/*
 * Whether the instruction before the call that returns here copies lr to this register. `copy` is
 * the caller's room for it, as a signal handler has little stack.
 */
static bool was_link_saved_in(const struct path_search *search, uint64_t return_address,
                              unsigned number, struct instruction *copy)
{
    enum {
        CALL_SIZE = 4
    };
    uint64_t address = return_address - CALL_SIZE - (return_address & 1 ? 2 : 4);
    struct cursor code = code_at(search, address);
    *copy = (struct instruction){0};
    search->arch->decode(&code, address, copy);
    return copy->effect_count == 1 && copy->effects[0].kind == EFFECT_SET &&
           copy->effects[0].reg == number && copy->effects[0].base == search->arch->return_column;
}

bool us_follows_outlined_call(const struct path_search *search, uint64_t return_address)
{
    const struct arch *arch = search->arch;
    if (!arch_has_link_register(arch))
        return false;
    struct cursor code = code_at(search, return_address);
    struct instruction next = {0};
    arch->decode(&code, return_address, &next);
    const struct effect *first = &next.effects[0];
    bool is_moved = next.effect_count == 1 && first->kind == EFFECT_SET;
    /* Elsewhere an ordinary epilogue may pop lr alone, or use it as any other register. */
    if (!search->module->binary->is_apple)
        return is_moved && first->reg == arch->return_column &&
               was_link_saved_in(search, return_address, first->base, &next);
    bool is_popped = next.effect_count == 2 && next.effects[1].reg == arch->sp;
    return first->reg == arch->return_column &&
           (is_moved || (is_popped && first->kind == EFFECT_LOAD));
}

/* A sample does not say which instruction set its code is in. */
static enum instruction_set instruction_set_at(const struct path_search *search,
                                               uint64_t link_address, uint64_t instruction)
{
    if (!search->arch->guess_instruction_set)
        return INSTRUCTION_SET_USUAL;
    if (link_address % 4)
        return INSTRUCTION_SET_THUMB;
    const struct symbol *symbol = us_symbol_at(us_module_symbols(search->module), instruction);
    if (symbol && (symbol->is_function || symbol->is_stub))
        return symbol->is_thumb ? INSTRUCTION_SET_THUMB : INSTRUCTION_SET_USUAL;
    return search->arch->guess_instruction_set(search->module->binary, link_address);
}

bool us_add_instruction_set(const struct path_search *search, unspool_address_kind kind,
                            uint64_t *link_address)
{
    enum instruction_set set =
        instruction_set_at(search, *link_address, *link_address - (kind == UNSPOOL_ADDRESS_RETURN));
    *link_address |= set == INSTRUCTION_SET_THUMB;
    return set != INSTRUCTION_SET_UNKNOWN;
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

/* Assembly calls its helpers with no frame, so a return after one is not the next function's. */
static void overlook_call_to_helper(struct path_search *search, uint64_t return_address,
                                    struct value earlier_sp_at_call)
{
    if (!search->function_end && us_call_must_return(search, return_address))
        search->tracker->sp_at_call = earlier_sp_at_call;
}

static bool follow_path(struct path_search *search, uint16_t last_block)
{
    struct instruction *last = &search->scratch->followed;
    *last = (struct instruction){0};
    for (uint16_t done = NO_BLOCK; done != last_block && last->flow != FLOW_STOP;) {
        uint16_t next = last_block;
        while (search->blocks[next].parent != done)
            next = search->blocks[next].parent;
        struct value sp_at_call = search->tracker->sp_at_call;
        uint64_t address = read_block(search, next, search->tracker, last);
        if (last->flow == FLOW_CALL && !search->goal)
            overlook_call_to_helper(search, address, sp_at_call);
        if (search->callees && last->flow == FLOW_CALL && next != last_block)
            us_track_return(search->callees, address, search->goal, search->tracker);
        done = next;
    }
    return last->flow != FLOW_STOP;
}

bool us_paths_follow_ahead(struct path_search *search, unspool_address_kind kind, uint16_t block)
{
    struct tracker *tracker = search->tracker;
    us_tracker_begin(tracker, search->arch);
    if (kind == UNSPOOL_ADDRESS_RETURN) {
        struct value sp_at_call = tracker->sp_at_call;
        static const struct instruction call = {.flow = FLOW_CALL};
        us_tracker_apply(tracker, &call);
        overlook_call_to_helper(search, search->origin, sp_at_call);
    }
    if (kind == UNSPOOL_ADDRESS_RETURN && search->callees)
        us_track_return(search->callees, search->origin, false, tracker);
    return follow_path(search, block);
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
    if (!search->must_be_certain && (gap >= MOST_PADDING || search->goal - next < gap) &&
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
    struct instruction *last = &search->scratch->explored;
    uint64_t next;
    for (uint16_t index; (index = us_paths_explore(search, last, &next)) != NO_BLOCK;) {
        /* A return address is reached through its call, though a branch may lead there too. */
        if (next == search->goal &&
            last->flow == (kind == UNSPOOL_ADDRESS_PC ? FLOW_NEXT : FLOW_CALL)) {
            us_tracker_begin(search->tracker, search->arch);
            return follow_path(search, index);
        }
        us_paths_add_successors(search, index, last, next);
    }
    return false;
}
