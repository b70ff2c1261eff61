/* Finds a path through the code, and has the tracker follow it. */
#include "unwind/analysis/analysis.h"

enum {
    MOST_INSTRUCTIONS = 20000,
    MOST_PADDING = 16,
    LONGEST_ENTRY_STUB = 128,
    FURTHEST_PROLOGUE = 4096,
    MOST_PROLOGUES = 3,
    NO_BLOCK = UINT16_MAX,
    /* The surest path wins. A call may never return, and an indirect jump may go anywhere. */
    DOUBT_OF_CALL = 1,
    DOUBT_OF_INDIRECT = 32,
};

struct search {
    unspool_module *module;
    const struct arch *arch;
    uint64_t origin;
    uint64_t end;          /* Blocks lie from the origin up to this; with 0, anywhere. */
    uint64_t goal;         /* The address to reach; with 0, a return. */
    uint64_t function_end; /* With 0, a path may run into the next function unnoticed. */
    bool is_in_stub;
    bool may_have_frame_pointer; /* Then other paths may have moved sp further, by alloca. */
    bool is_past_indirect;       /* The last block read is one that an indirect jump may lead to. */
    unsigned budget;
    uint16_t block_count;
    struct code_block *blocks;
    struct tracker *tracker;
    struct callee_reader *callees; /* NULL unless they may pop their arguments. */
};

static uint64_t without_mode(const struct arch *arch, uint64_t address)
{
    return arch->has_thumb ? address & ~UINT64_C(1) : address;
}

static const struct symbol *function_at(const struct search *search, uint64_t address)
{
    const struct symbol *symbol =
        us_symbol_at(us_module_symbols(search->module), without_mode(search->arch, address));
    /* The part of a function that was moved out of line is entered with a frame. */
    bool is_called =
        symbol && (symbol->is_function || symbol->is_stub) && !strstr(symbol->name, ".cold");
    return is_called ? symbol : NULL;
}

static bool begins_function(const struct search *search, uint64_t address)
{
    const struct symbol *symbol = function_at(search, address);
    return symbol && symbol->link_address == without_mode(search->arch, address);
}

static bool is_past_function(const struct search *search, uint64_t return_address)
{
    return without_mode(search->arch, return_address) == search->function_end ||
           begins_function(search, return_address);
}

static void add_block(struct search *search, uint16_t parent, uint64_t address, unsigned doubt)
{
    int64_t offset = (int64_t)(address - search->origin);
    if (offset != (int32_t)offset || (search->end && (offset < 0 || address >= search->end)))
        return;
    struct code_block block = {(int32_t)offset, parent, (uint8_t)MIN(doubt, UINT8_MAX), false};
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

static uint16_t surest_unexplored_block(const struct search *search)
{
    uint16_t best = NO_BLOCK;
    for (uint16_t i = 0; i < search->block_count; i++) {
        const struct code_block *block = &search->blocks[i];
        if (!block->is_explored && (best == NO_BLOCK || block->doubt < search->blocks[best].doubt))
            best = i;
    }
    return best;
}

/* Reads a block up to the goal or through its last instruction, and gives the address reached. */
static uint64_t read_block(struct search *search, uint16_t index, struct tracker *tracker,
                           struct instruction *last)
{
    uint64_t address = search->origin + (uint64_t)search->blocks[index].offset;
    struct cursor code = cursor_over(
        us_object_bytes_at(search->module->binary, without_mode(search->arch, address)));
    last->flow = FLOW_NEXT;
    last->context = 0;
    while (last->flow == FLOW_NEXT && address != search->goal) {
        *last = (struct instruction){.context = last->context};
        size_t left = cursor_left(&code);
        search->arch->decode(&code, address, last);
        if (code.failed || !search->budget)
            *last = (struct instruction){.flow = FLOW_STOP};
        else
            search->budget--;
        address += left - cursor_left(&code);
        if (tracker)
            us_tracker_apply(tracker, last);
    }
    return address;
}

/* Returns false if the budget ran out on the way. */
static bool follow_path(struct search *search, uint16_t last_block, struct tracker *tracker)
{
    struct instruction last = {0};
    for (uint16_t done = NO_BLOCK; done != last_block && last.flow != FLOW_STOP;) {
        uint16_t next = last_block;
        while (search->blocks[next].parent != done)
            next = search->blocks[next].parent;
        uint64_t address = read_block(search, next, tracker, &last);
        if (search->callees && last.flow == FLOW_CALL && next != last_block)
            us_track_return(search->callees, address, search->goal, tracker);
        done = next;
    }
    return last.flow != FLOW_STOP;
}

static void add_successors(struct search *search, uint16_t index, const struct instruction *last,
                           uint64_t next)
{
    unsigned doubt = search->blocks[index].doubt;
    /* A stub that is not yet bound jumps to its own next instruction. */
    if (last->flow == FLOW_BRANCH ||
        (last->flow == FLOW_RETURN && search->is_in_stub && search->goal))
        add_block(search, index, next, doubt);
    if (last->flow == FLOW_BRANCH ||
        (last->flow == FLOW_JUMP && !(search->goal && begins_function(search, last->target))))
        add_block(search, index, last->target, doubt);
    /* A call does not return into the function that it calls, or into any other. */
    if (last->flow == FLOW_CALL && last->target - next >= MOST_PADDING &&
        !is_past_function(search, next))
        add_block(search, index, next, doubt + DOUBT_OF_CALL);
    if (last->flow == FLOW_INDIRECT)
        add_block(search, index, last->target ? last->target : next, doubt + DOUBT_OF_INDIRECT);
}

static void begin_search(struct search *search, uint64_t origin, uint64_t end, uint64_t goal)
{
    search->origin = origin;
    search->end = end;
    search->goal = goal;
    search->budget = MOST_INSTRUCTIONS;
    search->block_count = 0;
    add_block(search, NO_BLOCK, origin, 0);
}

/* The block that holds the goal, or NO_BLOCK. */
static uint16_t find_goal(struct search *search, unspool_address_kind kind)
{
    uint16_t index;
    while ((index = surest_unexplored_block(search)) != NO_BLOCK) {
        struct instruction last;
        search->blocks[index].is_explored = true;
        uint64_t next = read_block(search, index, NULL, &last);
        /* A return address is reached through its call, though a branch may lead there too. */
        if (next == search->goal &&
            last.flow == (kind == UNSPOOL_ADDRESS_PC ? FLOW_NEXT : FLOW_CALL))
            break;
        add_successors(search, index, &last, next);
    }
    return index;
}

static bool analyse_from_entry(struct search *search, int32_t pushed, unspool_address_kind kind,
                               struct row *row)
{
    uint16_t last_block = find_goal(search, kind);
    struct tracker *tracker = search->tracker;
    us_tracker_begin(tracker, search->arch);
    if (last_block == NO_BLOCK || !follow_path(search, last_block, tracker))
        return false;
    search->may_have_frame_pointer = tracker->registers[search->arch->fp].base == search->arch->sp;
    return us_row_after_entry(tracker, pushed, row);
}

/* The kernel starts a program at its entry point, so the code that follows has no caller. */
static bool is_in_entry_stub(struct search *search, uint64_t address, unspool_address_kind kind)
{
    uint64_t entry = search->module->binary->entry_point;
    if (!entry || search->module->binary->is_entry_called || address - entry >= LONGEST_ENTRY_STUB)
        return false;
    begin_search(search, entry, entry + LONGEST_ENTRY_STUB, address);
    return find_goal(search, kind) != NO_BLOCK;
}

static bool analyse_to_return(struct search *search, unspool_address_kind kind, struct row *row)
{
    for (uint16_t index; (index = surest_unexplored_block(search)) != NO_BLOCK;) {
        struct instruction last;
        search->blocks[index].is_explored = true;
        uint64_t next = read_block(search, index, NULL, &last);
        search->is_past_indirect = search->blocks[index].doubt >= DOUBT_OF_INDIRECT;
        bool leaves = last.flow == FLOW_RETURN ||
                      (last.flow == FLOW_JUMP && begins_function(search, last.target));
        if (leaves || last.flow == FLOW_INDIRECT) {
            struct tracker *tracker = search->tracker;
            us_tracker_begin(tracker, search->arch);
            if (kind == UNSPOOL_ADDRESS_RETURN)
                us_tracker_apply(tracker, &(struct instruction){.flow = FLOW_CALL});
            if (kind == UNSPOOL_ADDRESS_RETURN && search->callees)
                us_track_return(search->callees, search->origin, false, tracker);
            if (follow_path(search, index, tracker) && (leaves || tracker->has_just_popped) &&
                (search->function_end || !us_tracker_has_strayed(tracker)) &&
                us_row_before_return(tracker, row))
                return true;
        }
        if (!leaves)
            add_successors(search, index, &last, next);
    }
    return false;
}

/* The stubs that bind a function on first use have no symbols, but lie at known places. */
static bool begin_in_stub(struct search *search, uint64_t address, int32_t *pushed)
{
    const struct arch *arch = search->arch;
    const struct section *stubs = us_object_section(search->module->binary, ".plt");
    uint64_t offset = stubs ? address - stubs->link_address : 0;
    if (!stubs || offset >= stubs->size)
        return false;
    uint64_t start = arch->stub_size ? offset - offset % arch->stub_size : 0;
    /* Where a call pushes its return address, the stub that comes to the first has pushed too. */
    *pushed = start || arch_has_link_register(arch) ? 0 : arch->word_size;
    begin_search(search, stubs->link_address + start, stubs->link_address + stubs->size, address);
    return true;
}

static bool saves_link_register(const struct search *search, uint64_t address)
{
    const struct arch *arch = search->arch;
    struct cursor code =
        cursor_over(us_object_bytes_at(search->module->binary, without_mode(arch, address)));
    struct instruction instruction = {0};
    arch->decode(&code, address, &instruction);
    const struct effect *first = &instruction.effects[0],
                        *last = &instruction.effects[MAX(instruction.effect_count, 1) - 1];
    return first->kind == EFFECT_SET && first->reg == arch->sp && last->kind == EFFECT_STORE &&
           last->reg == arch->return_column;
}

/* A stripped function that never returns: it starts at a push of the link register that leads here.
 */
static bool analyse_from_prologue(struct search *search, uint64_t address,
                                  unspool_address_kind kind, struct row *row)
{
    uint64_t step = address & 1 ? 2 : 4;
    unsigned tries = arch_has_link_register(search->arch) ? MOST_PROLOGUES : 0;
    for (uint64_t back = step; tries && back < FURTHEST_PROLOGUE; back += step) {
        if (!saves_link_register(search, address - back))
            continue;
        begin_search(search, address - back, address + FURTHEST_PROLOGUE, address);
        if (analyse_from_entry(search, 0, kind, row))
            return true;
        tries--;
    }
    return false;
}

/* A sample does not say. Most Arm words begin with the condition "always", and few of Thumb's do.
 */
static bool is_thumb(const struct search *search, uint64_t link_address, uint64_t instruction)
{
    enum {
        WORDS_LOOKED_AT = 32,
        ALWAYS = 14,
        VECTOR_OR_PRELOAD = 0x7a
    };
    const struct symbol *symbol = us_symbol_at(us_module_symbols(search->module), instruction);
    if (link_address % 4 || (symbol && (symbol->is_function || symbol->is_stub)))
        return link_address % 4 || symbol->is_thumb;
    struct cursor code =
        cursor_over(us_object_bytes_at(search->module->binary, link_address - 2 * WORDS_LOOKED_AT));
    unsigned votes = 0;
    for (int i = 0; i < WORDS_LOOKED_AT; i++) {
        uint32_t word = cursor_u32(&code);
        votes += word >> 28 == ALWAYS || word >> 25 == VECTOR_OR_PRELOAD;
    }
    return votes < WORDS_LOOKED_AT * 2 / 5;
}

/* clone() calls a thread's first function on an empty stack. glibc's Arm symbol ends just before.
 */
static bool starts_threads(const struct search *search, uint64_t return_address)
{
    const struct symbol *function = function_at(search, return_address - 2);
    function = function ? function : function_at(search, return_address - MOST_PADDING);
    const char *name = function ? function->name + strspn(function->name, "_") : "";
    return strcmp(name, "clone") == 0 || strcmp(name, "clone3") == 0;
}

bool us_analyse(unspool_module *module, const struct arch *arch, uint64_t link_address,
                unspool_address_kind kind, struct analysis_room *room, struct row *row)
{
    struct search search = {
        .module = module, .arch = arch, .blocks = room->blocks, .tracker = &room->tracker};
    search.callees = module->binary->callees_pop ? &room->callees : NULL;
    bool is_return = kind == UNSPOOL_ADDRESS_RETURN;
    uint64_t mode = arch->has_thumb && is_thumb(&search, link_address, link_address - is_return);
    link_address |= mode;
    if (is_in_entry_stub(&search, link_address, kind)) {
        row->end_of_walk = UNSPOOL_END_ROOT;
        return true;
    }
    const struct symbol *function = function_at(&search, link_address - mode - is_return);
    int32_t pushed = 0;
    if (function)
        begin_search(&search, function->link_address + mode,
                     function->link_address + function->size, link_address);
    else if (row->function_start)
        begin_search(&search, row->function_start | mode, link_address + FURTHEST_PROLOGUE,
                     link_address);
    search.function_end =
        function && function->is_sized ? function->link_address + function->size : 0;
    search.is_in_stub =
        function ? function->is_stub : begin_in_stub(&search, link_address, &pushed);
    bool has_entry = function || search.is_in_stub || row->function_start;
    bool has_row = has_entry && analyse_from_entry(&search, pushed, kind, row);
    if (has_row && (!search.may_have_frame_pointer || row->cfa.base != arch->sp))
        return true;
    if (is_return && starts_threads(&search, link_address)) {
        row->end_of_walk = UNSPOOL_END_ROOT;
        return true;
    }
    if (is_return && is_past_function(&search, link_address))
        return has_row;
    begin_search(&search, link_address, 0, 0);
    has_row |= analyse_to_return(&search, kind, row);
    /* An indirect jump may be a tail call, after which the frame is gone. */
    if (function || (has_row && !search.is_past_indirect))
        return has_row;
    return analyse_from_prologue(&search, link_address, kind, row) || has_row;
}
