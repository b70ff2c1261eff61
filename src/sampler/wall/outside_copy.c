/* Copying a waiting thread's stack from outside its process. */
#include "base/sort.h"
#include "procfs/maps.h"
#include "procfs/tasks.h"
#include "sampler/held_pieces.h"
#include "sampler/python/watch.h"
#include "sampler/wall/wall.h"

enum {
    RED_ZONE = 128,
    LARGEST_OUTSIDE_PIECE = 60 << 10,
    UNBOUNDED_COPY = 256 << 10, /* For a stack in the heap, whose top nothing tells. */
    LARGEST_GUARD = 1 << 20,
};

/* In the order of their addresses. */
struct process_mappings {
    VEC(struct stack_mapping) list;
};

static bool holds(const struct stack_mapping *mapping, uint64_t sp)
{
    return sp >= mapping->start && sp < mapping->end;
}

static struct stack_mapping find_mapping(const struct process_mappings *all, uint64_t sp)
{
    size_t count = count_keys_up_to(all->list.items, all->list.count, sizeof *all->list.items, sp);
    return count ? all->list.items[count - 1] : (struct stack_mapping){0};
}

/* A thread's own stack has a small guard just below it. Returns false if memory ran out. */
static bool read_mappings(int32_t tid, struct process_mappings *all)
{
    struct text maps = {0};
    struct maps_line below = {0};
    all->list.count = 0;
    for (struct cursor lines = cursor_over(read_task_file(tid, "maps", &maps));
         cursor_left(&lines);) {
        struct maps_line line = cursor_maps_line(&lines);
        bool has_guard = below.end == line.start && below.end - below.start <= LARGEST_GUARD &&
                         !below.is_readable;
        struct stack_mapping mapping = {
            line.start, line.end, has_guard || bytes_equal(line.path, bytes_of_string("[stack]"))};
        maps.failed |= line.is_readable && !vec_push(&all->list, mapping);
        below = line;
    }
    bool has_memory = !maps.failed;
    us_text_free(&maps);
    return has_memory;
}

/* Stale mappings can only make a copy too short or too long. Returns false if memory ran out. */
static bool update_mapping(struct outside_copier *copier, struct waiting_thread thread)
{
    if (holds(thread.mapping, thread.sp))
        return true;
    struct process_mappings *all = us_map_get(&copier->by_pid, (uint32_t)thread.pid);
    if (!all && (!(all = calloc(1, sizeof *all)) ||
                 !us_map_put(&copier->by_pid, (uint32_t)thread.pid, all))) {
        free(all);
        return false;
    }
    *thread.mapping = find_mapping(all, thread.sp);
    if (holds(thread.mapping, thread.sp))
        return true;
    bool has_memory = read_mappings(thread.tid, all);
    *thread.mapping = find_mapping(all, thread.sp);
    return has_memory;
}

void us_clear_copier(struct outside_copier *copier)
{
    for (size_t i = 0; i < copier->by_pid.capacity; i++) {
        struct process_mappings *all = copier->by_pid.slots[i].value;
        if (all)
            free(all->list.items);
        free(all);
    }
    us_map_free(&copier->by_pid);
    *copier = (struct outside_copier){0};
}

/* Returns how many bytes it could read. */
static size_t hold_piece(int32_t tid, uint64_t address, size_t size, bool is_cut, struct text *held)
{
    size_t start = begin_held_piece_at(address, is_cut, held);
    if (!text_reserve(held, size))
        return 0;
    size_t count = read_memory_of(tid, address, held->data + held->size, size);
    held->size = count ? held->size + count : start;
    if (count)
        end_record(held, start);
    return count;
}

bool us_copy_stack_from_outside(const struct counters *counters, struct outside_copier *copier,
                                struct waiting_thread thread, size_t limit, struct text *held)
{
    held->size = 0;
    held->failed |= !update_mapping(copier, thread);
    if (!holds(thread.mapping, thread.sp))
        return false;
    const struct stack_mapping *mapping = thread.mapping;
    limit = mapping->is_only_stack ? limit : MIN(limit, UNBOUNDED_COPY);
    bool is_cut = mapping->end - thread.sp > limit;
    uint64_t address = (thread.sp - MIN(RED_ZONE, thread.sp - mapping->start)) & ~UINT64_C(7);
    uint64_t end = is_cut ? (thread.sp + limit) & ~UINT64_C(7) : mapping->end;
    for (size_t count = 1; count && address < end; address += count)
        count = hold_piece(thread.tid, address, (size_t)MIN(end - address, LARGEST_OUTSIDE_PIECE),
                           is_cut, held);
    if (held->size)
        us_hold_waiting_python_pieces(counters->python, thread.pid, thread.tid, is_cut, held);
    return held->size > 0;
}
