#include "runtimes/python/threads.h"

#include <stdlib.h>

#include "base/sort.h"

enum {
    MOST_STATES = 1 << 18,
    MOST_STEPS = 1 << 21,
    SMALLEST_STACK = 32 << 10, /* Python gives no thread less. */
    LARGEST_STACK = 256 << 20,
};

void us_step_stopped_thread(struct python_threads *threads, const struct python_layout *layout,
                            const struct runtime_memory *memory, struct python_walk *walk)
{
    step_python_walk(layout, memory, walk);
    if (++threads->step_count > MOST_STEPS)
        walk->end = PYTHON_TORN;
}

/* The state that holds an interpreter's GIL, or 0. */
static uint64_t holder_of_gil(const struct python_layout *layout,
                              const struct runtime_memory *memory, uint64_t interpreter)
{
    uint64_t owner = layout->interpreter_gil
                         ? runtime_word(memory, interpreter + layout->interpreter_gil)
                     : layout->minor < 12 ? layout->runtime
                                          : interpreter;
    bool is_held =
        runtime_uint(memory, owner + layout->gil_locked, 4) == 1 &&
        (!layout->gil_enabled || runtime_uint(memory, owner + layout->gil_enabled, 4) != 0);
    return is_held ? runtime_word(memory, owner + layout->gil_holder) : 0;
}

/* Takes the state that is in `walk->block`. */
static struct python_thread describe_thread(struct python_threads *threads,
                                            const struct python_layout *layout,
                                            const struct runtime_memory *memory,
                                            struct python_walk *walk)
{
    const struct python_block *state = &walk->block;
    struct python_thread thread = {
        .address = walk->thread,
        .native_id = layout->thread_native_id ? word_in(state, layout->thread_native_id) : 0,
    };
    if (!begin_python_walk(layout, memory, walk))
        return thread;
    thread.anchor = walk->cframe;
    while (!thread.anchor && walk->end == PYTHON_GOES_ON) {
        us_step_stopped_thread(threads, layout, memory, walk);
        thread.anchor = walk->anchor;
    }
    return thread;
}

static bool list_states(struct python_threads *threads, const struct python_layout *layout,
                        const struct runtime_memory *memory, struct map *seen, struct map *holders)
{
    struct python_walk walk;
    begin_python_search(layout, memory, &walk);
    while (seen->count < MOST_STATES) {
        uint64_t next = walk.thread ? walk.thread : walk.interpreter;
        if (!next || us_map_get(seen, next))
            return true;
        if (!us_map_put(seen, next, seen))
            return false;
        if (!walk.thread) {
            uint64_t holder = holder_of_gil(layout, memory, next);
            if (holder && !us_map_put(holders, holder, holders))
                return false;
            enter_interpreter(layout, memory, &walk);
            continue;
        }
        bool is_read = runtime_read(memory, walk.thread, &walk.block, layout->thread_size);
        next = word_in(&walk.block, layout->thread_next);
        if (is_read && !vec_push(&threads->list, describe_thread(threads, layout, memory, &walk)))
            return false;
        walk.thread = next;
    }
    return true;
}

bool us_list_python_threads(struct python_threads *threads, const struct python_layout *layout,
                            const struct runtime_memory *memory)
{
    threads->is_listed = true;
    struct map seen = {0}, holders = {0};
    bool is_done =
        list_states(threads, layout, memory, &seen, &holders) &&
        us_sort_by_key(threads->list.items, threads->list.count, sizeof *threads->list.items);
    for (size_t i = 0; is_done && i < threads->list.count; i++) {
        struct python_thread *thread = &threads->list.items[i];
        thread->holds_gil = us_map_get(&holders, thread->address) != NULL;
        is_done = us_map_put(&threads->by_native_id, thread->native_id, thread);
    }
    us_map_free(&seen);
    us_map_free(&holders);
    return is_done;
}

static size_t count_up_to(const struct python_threads *threads, uint64_t address)
{
    return count_keys_up_to(threads->list.items, threads->list.count, sizeof *threads->list.items,
                            address);
}

const struct python_thread *us_python_thread_within(const struct python_threads *threads,
                                                    uint64_t start, uint64_t end)
{
    size_t index = start ? count_up_to(threads, start - 1) : threads->list.count;
    return index < threads->list.count && threads->list.items[index].anchor < end
               ? &threads->list.items[index]
               : NULL;
}

const struct python_thread *us_python_thread_off_stack(const struct python_threads *threads,
                                                       const struct runtime_stack *stack)
{
    const struct python_thread *thread = us_map_get(&threads->by_native_id, stack->thread_id);
    if (thread && !thread->anchor)
        return thread;
    if (stack->end == UNSPOOL_END_ROOT)
        return NULL;
    uint64_t last_sp = stack->native[stack->native_count - 1].sp;
    if (thread && thread->anchor - last_sp < LARGEST_STACK)
        return thread;
    return us_python_thread_within(threads, last_sp, last_sp + SMALLEST_STACK);
}

void us_python_threads_free(struct python_threads *threads)
{
    free(threads->list.items);
    us_map_free(&threads->by_native_id);
}
