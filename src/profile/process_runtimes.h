/* The runtimes in a process that is being recorded. A file that is read later has none. */
#ifndef UNSPOOL_PROFILE_PROCESS_RUNTIMES_H
#define UNSPOOL_PROFILE_PROCESS_RUNTIMES_H

#include "profile/binaries.h"
#include "runtimes/runtime.h"

/* What all of a profiler's runtimes share. To start, zero it and set the first two fields. */
struct runtime_host {
    struct binaries *binaries;
    pthread_mutex_t lock; /* Guards the warnings. */
    struct dict warnings; /* Those that have been given. */
    /* If not NULL, this gets them: a second reading, of the stored samples, opens no runtime. */
    const struct warner *late_warner;
};

/* One runtime in one process, between two execs. The process and its samples' batches hold it. */
struct process_runtime {
    atomic_size_t holders;
    struct process_runtime *next; /* Another of the same process's, which this one holds. */
    struct runtime_host *host;
    const struct runtime *runtime;
    struct runtime_image image;
    struct binary *language;
    bool has_sought_memory;
    int memory; /* A descriptor of the process's memory, or -1. It is set before any walk. */

    pthread_mutex_t lock; /* Guards all that follows. */
    void *state;          /* NULL until it is needed. */
    struct map locations; /* By the hash of the addresses of the state's strings. */
    uint64_t drop_count;  /* The language's, when `locations` was begun. */
    size_t counted_size;  /* Its part of `binaries.size`. */
    char path[];
};

/* Only the thread that is reading the source calls these. */

/* Adds a region's runtime to a process's list, unless that has it. False if memory ran out. */
bool us_add_process_runtime(struct runtime_host *host, struct process_runtime **list,
                            const struct runtime *runtime, const struct region *region);
/* Gives a child of fork() runtimes of its own. Returns false if memory ran out. */
bool us_inherit_runtimes(struct process_runtime **child, const struct process_runtime *parent);
/* Opens the process's memory, if it is still the one that was sampled at `time`. */
void us_seek_runtime_memory(struct process_runtime *list, int32_t pid, uint64_t time);
/* Whether one of them names the process's generated code. Their memory has been sought. */
bool us_runtimes_name_code(struct process_runtime *list);
/* Frees what the runtimes have learnt. They start afresh at the next sample. */
void us_trim_runtimes(struct process_runtime *list);

/* The rest are thread-safe. */

/* Accepts NULL. */
void us_release_runtimes(struct process_runtime *list);

/* Takes the lock, and opens the state if need be. Gives NULL, with no lock, if memory ran out. */
void *us_enter_runtime(struct process_runtime *runtime);
void us_leave_runtime(struct process_runtime *runtime);

bool us_read_runtime_memory(const struct process_runtime *runtime, uint64_t address, void *out,
                            size_t size);

#endif
