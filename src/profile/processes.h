/* Threads, their names and their address spaces, as of the latest record. */
#ifndef UNSPOOL_PROFILE_PROCESSES_H
#define UNSPOOL_PROFILE_PROCESSES_H

#include "profile/jit_logs.h"

enum {
    DEPARTED_THREADS_KEPT = 256,
};

struct process {
    int32_t pid;
    size_t thread_count;
    unspool_space *space; /* Each mapping's tag is its struct binary. */
    const struct binary *program;
    struct process_jit jit;

    /* A copy of the space that has not changed since, and the batch that owns it. */
    const unspool_space *frozen;
    uint64_t frozen_for;
};

struct thread {
    const struct dict_entry *name; /* Printable; NULL if unknown. It outlives the thread. */
    struct process *process;
    uint64_t departure; /* Its number among the threads that have exited, or 0. */
};

/* A zeroed one is empty, once it and its logs are given their binaries. */
struct processes {
    struct binaries *binaries;
    struct jit_logs jit_logs;
    struct map threads_by_tid, by_pid;
    struct dict names;
    struct process kernel;

    /* The kernel takes samples for a little while after it reports an exit. */
    int32_t departed[DEPARTED_THREADS_KEPT];
    uint64_t departures;
};

/* Applies anything but a sample. Returns false if memory ran out. */
bool us_processes_apply(struct processes *processes, const struct happening *happening);

/* Adds the code that its runtimes had made by then. Returns false if memory ran out. */
bool us_process_catch_up(struct processes *processes, struct process *process, uint64_t time);

/* The thread, which is made up if nothing announced it. NULL if memory ran out. */
struct thread *us_processes_thread(struct processes *processes, int32_t pid, int32_t tid);

void us_processes_free(struct processes *processes);

#endif
