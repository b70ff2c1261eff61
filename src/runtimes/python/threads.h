/* The thread states of a CPython that is stopped, or in a core. */
#ifndef UNSPOOL_RUNTIMES_PYTHON_THREADS_H
#define UNSPOOL_RUNTIMES_PYTHON_THREADS_H

#include "base/map.h"
#include "runtimes/python/chain.h"
#include "runtimes/runtime.h"

struct python_thread {
    uint64_t anchor; /* The innermost. 0 if it runs no frame. */
    uint64_t address, native_id;
    bool holds_gil;
};

/* A zeroed one has not been listed. */
struct python_threads {
    bool is_listed;
    VEC(struct python_thread) list; /* By anchor. */
    struct map by_native_id;
    size_t step_count; /* Of all walks, as damaged chains may be shared, or be circles. */
};

/* Returns false if memory ran out. */
bool us_list_python_threads(struct python_threads *threads, const struct python_layout *layout,
                            const struct runtime_memory *memory);

/*
 * The state whose anchor lies in a native frame, or NULL. States are found by their stacks, because
 * the thread ids that they hold are a container's own, and 3.10 holds none.
 */
const struct python_thread *us_python_thread_within(const struct python_threads *threads,
                                                    uint64_t start, uint64_t end);

/* For a thread that runs no frame, or whose walk was cut before its anchor. May be NULL. */
const struct python_thread *us_python_thread_off_stack(const struct python_threads *threads,
                                                       const struct runtime_stack *stack);

/* step_python_walk(), within a limit for the whole process. */
void us_step_stopped_thread(struct python_threads *threads, const struct python_layout *layout,
                            const struct runtime_memory *memory, struct python_walk *walk);

void us_python_threads_free(struct python_threads *threads);

#endif
