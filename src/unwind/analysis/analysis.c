/* Chooses where to read code with no table from, and where to. */
#include "unwind/analysis/paths.h"

enum {
    LONGEST_ENTRY_STUB = 128,
    FURTHEST_PROLOGUE = 4096,
    MOST_PROLOGUES = 3,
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

static bool analyse_to_return(struct path_search *search, unspool_address_kind kind,
                              struct row *row)
{
    struct instruction last;
    uint64_t next;
    for (uint16_t index; (index = us_paths_explore(search, &last, &next)) != NO_BLOCK;) {
        search->is_past_indirect = search->blocks[index].doubt >= DOUBT_OF_INDIRECT;
        bool leaves = last.flow == FLOW_RETURN ||
                      (last.flow == FLOW_JUMP && us_begins_function(search, last.target));
        if (leaves || last.flow == FLOW_INDIRECT) {
            struct tracker *tracker = search->tracker;
            us_tracker_begin(tracker, search->arch);
            if (kind == UNSPOOL_ADDRESS_RETURN)
                us_tracker_apply(tracker, &(struct instruction){.flow = FLOW_CALL});
            if (kind == UNSPOOL_ADDRESS_RETURN && search->callees)
                us_track_return(search->callees, search->origin, false, tracker);
            if (us_paths_follow(search, index) && (leaves || tracker->has_just_popped) &&
                (search->function_end || !us_tracker_has_strayed(tracker)) &&
                us_row_before_return(tracker, row))
                return true;
        }
        if (!leaves)
            us_paths_add_successors(search, index, &last, next);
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
    us_paths_begin(search, address, 0, 0);
    if (!analyse_to_return(search, kind, row) || row->cfa.base != cfa.base ||
        row->cfa.offset == cfa.offset)
        return true;
    us_paths_begin(search, entry, end, address);
    return analyse_from_entry(search, pushed, kind, row);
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
    *pushed = start || arch_has_link_register(arch) ? 0 : arch->word_size;
    us_paths_begin(search, stubs->link_address + start, stubs->link_address + stubs->size, address);
    return true;
}

static bool saves_link_register(const struct path_search *search, uint64_t address)
{
    const struct arch *arch = search->arch;
    struct cursor code = code_at(search, address);
    struct instruction instruction = {0};
    arch->decode(&code, address, &instruction);
    const struct effect *first = &instruction.effects[0],
                        *last = &instruction.effects[MAX(instruction.effect_count, 1) - 1];
    return first->kind == EFFECT_SET && first->reg == arch->sp && last->kind == EFFECT_STORE &&
           last->reg == arch->return_column;
}

/* A stripped function that never returns: it starts at a push of lr that leads here. */
static bool analyse_from_prologue(struct path_search *search, uint64_t address,
                                  unspool_address_kind kind, struct row *row)
{
    uint64_t step = address & 1 ? 2 : 4;
    unsigned tries = arch_has_link_register(search->arch) ? MOST_PROLOGUES : 0;
    for (uint64_t back = step; tries && back < FURTHEST_PROLOGUE; back += step) {
        if (!saves_link_register(search, address - back))
            continue;
        us_paths_begin(search, address - back, address + FURTHEST_PROLOGUE, address);
        if (analyse_from_entry(search, 0, kind, row))
            return true;
        tries--;
    }
    return false;
}

/* A sample does not say. Most Arm words begin with the condition "always"; few of Thumb's do. */
static bool is_thumb(const struct path_search *search, uint64_t link_address, uint64_t instruction)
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
    struct path_search search = {
        .module = module, .arch = arch, .blocks = room->blocks, .tracker = &room->tracker};
    search.callees = module->binary->callees_pop ? &room->callees : NULL;
    bool is_return = kind == UNSPOOL_ADDRESS_RETURN;
    uint64_t mode = arch->has_thumb && is_thumb(&search, link_address, link_address - is_return);
    link_address |= mode;
    if (is_in_entry_stub(&search, link_address, kind)) {
        row->end_of_walk = UNSPOOL_END_ROOT;
        return true;
    }
    const struct symbol *function = us_function_at(&search, link_address - mode - is_return);
    /* A PDB's public has no size, and may cover static functions that frame data tells apart. */
    if (function && search.callees && !function->is_sized &&
        row->function_start > function->link_address)
        function = NULL;
    int32_t pushed = 0;
    if (function)
        us_paths_begin(&search, function->link_address + mode,
                       function->link_address + function->size, link_address);
    else if (row->function_start)
        us_paths_begin(&search, row->function_start | mode, link_address + FURTHEST_PROLOGUE,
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
    if (is_return && us_is_past_function(&search, link_address))
        return has_row;
    if (has_row && function && !search.callees)
        return prefer_frame_pointer(&search, link_address, pushed, kind, row);
    us_paths_begin(&search, link_address, 0, 0);
    has_row |= analyse_to_return(&search, kind, row);
    /* An indirect jump may be a tail call, after which the frame is gone. */
    if (function || (has_row && !search.is_past_indirect))
        return has_row;
    return analyse_from_prologue(&search, link_address, kind, row) || has_row;
}
