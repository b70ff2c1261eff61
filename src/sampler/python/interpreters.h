/*
 * Which of the sampled processes run CPython, from the records of their mappings. The sampler must
 * know that itself, as it copies Python's frames long before the profiler sees a sample.
 */
#ifndef UNSPOOL_SAMPLER_PYTHON_INTERPRETERS_H
#define UNSPOOL_SAMPLER_PYTHON_INTERPRETERS_H

#include <pthread.h>

#include "runtimes/python/layout.h"
#include "sampler/sampler.h"

struct interpreter {
    struct python_layout layout;
    uint64_t since; /* The time of the mapping or the fork. */
};

/* A process that no longer runs Python has NULL for its layout. */
typedef void interpreter_change_fn(void *context, int32_t pid, const struct python_layout *layout);

/* To start, zero it and initialise the lock. */
struct interpreters {
    interpreter_change_fn *on_change; /* May be NULL. */
    void *context;

    pthread_mutex_t lock; /* Guards changes of `by_pid` against us_find_interpreter(). */
    struct map by_pid;
    uint64_t last_start; /* When an interpreter was last mapped, by monotonic_time(). */
    bool has_met_runtime;
    struct dict files;
    VEC(struct process_change) changes;
    struct text key;
};

/* Takes one round's records. Returns false if memory ran out. */
bool us_watch_interpreters(struct interpreters *interpreters, struct bytes records);

/* Thread-safe. */
bool us_find_interpreter(struct interpreters *interpreters, int32_t pid, struct interpreter *found);

void us_interpreters_free(struct interpreters *interpreters);

#endif
