#include "unwind/analysis/new_threads.h"

#include "unwind/analysis/paths.h"
#include "unwind/lookup.h"

enum {
    MOST_AFTER_CALL = 40, /* Bytes from the system call to the call of the thread's function. */
    MOST_BEFORE_CALL = 64,
    MOST_IN_CHILD = 64, /* Instructions. */
    MOST_CHILD_BLOCKS = 16,
};

/* How far before the end of this code the last copy of a pattern ends, or SIZE_MAX. */
static size_t distance_back_to(struct bytes code, struct code_pattern pattern, size_t most)
{
    struct cursor cursor = cursor_at(code, code.size - MIN(code.size, most + pattern.size));
    uint64_t window = 0;
    size_t distance = SIZE_MAX;
    while (pattern.size && cursor_left(&cursor)) {
        window = window >> 8 | (uint64_t)cursor_u8(&cursor) << 8 * (pattern.size - 1);
        if (window == pattern.value)
            distance = cursor_left(&cursor);
    }
    return distance;
}

/* The address after a system call just before this one that is clone or clone3, or 0. */
static uint64_t find_clone(const struct object *binary, const struct arch *arch, uint64_t address)
{
    struct bytes code = us_object_bytes_before(binary, address);
    for (const struct clone_call *form = arch->clone_calls; form->system_call.size; form++) {
        size_t back = distance_back_to(code, form->system_call, MOST_AFTER_CALL);
        for (size_t i = 0; back != SIZE_MAX && i < COUNT_OF(form->numbers); i++) {
            struct bytes before = bytes_slice(code, 0, code.size - back);
            if (distance_back_to(before, form->numbers[i], MOST_BEFORE_CALL) != SIZE_MAX)
                return address - back + form->is_thumb;
        }
    }
    return 0;
}

static bool is_marked_root(const struct path_search *search, uint64_t address)
{
    struct row *row = &search->scratch->table_row;
    return us_find_table_row(search->module, without_mode(search->arch, address), row) ==
               LOOKUP_FOUND &&
           row_end_of_walk(row) == UNSPOOL_END_ROOT;
}

/* Unlike fork()'s child, a thread clears its frame pointer, or pops a function and calls that. */
static bool starts_thread(struct path_search *search, uint16_t block,
                          const struct instruction *last, uint64_t next)
{
    const struct arch *arch = search->arch;
    if (is_marked_root(search, without_mode(arch, next) - 1))
        return true;
    if (last->flow != FLOW_CALL || !us_paths_follow_ahead(search, UNSPOOL_ADDRESS_PC, block))
        return false;
    struct value fp = search->tracker->registers[arch->fp],
                 sp = search->tracker->registers[arch->sp];
    bool has_cleared_fp = fp.base == REGISTER_ZERO && !fp.offset;
    return !last->target && (has_cleared_fp || (sp.base == arch->sp && sp.offset > 0));
}

enum clone_part us_part_of_clone(unspool_module *module, const struct arch *arch,
                                 uint64_t link_address, unspool_address_kind kind,
                                 struct analysis_room *room)
{
    uint64_t origin = find_clone(module->binary, arch, link_address), next;
    if (!origin)
        return CLONE_PART_NONE;
    struct path_search search;
    init_search(&search, module, arch, room);
    search.must_be_certain = true;
    us_paths_begin(&search, origin, origin + MOST_AFTER_CALL, 0);
    search.budget = MOST_IN_CHILD;
    bool is_on_path[MOST_CHILD_BLOCKS];
    struct instruction *last = &room->scratch.explored;
    for (uint16_t index; (index = us_paths_explore(&search, last, &next)) < MOST_CHILD_BLOCKS;) {
        const struct code_block *block = &search.blocks[index];
        uint64_t start = without_mode(arch, origin) + (uint64_t)block->offset,
                 end = without_mode(arch, next);
        bool is_inside = kind == UNSPOOL_ADDRESS_PC && start <= link_address && link_address < end;
        bool is_in_earlier = block->parent != NO_BLOCK && is_on_path[block->parent];
        is_on_path[index] = is_inside || is_in_earlier;
        if (starts_thread(&search, index, last, next)) {
            if (is_inside || (last->flow == FLOW_CALL && link_address == end))
                return CLONE_PART_CHILD;
            return is_in_earlier ? CLONE_PART_SHARED : CLONE_PART_NONE;
        }
        us_paths_add_successors(&search, index, last, next);
    }
    return CLONE_PART_NONE;
}
