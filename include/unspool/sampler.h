/*
 * Sampling running programs, on Linux. A sampler's output is a recording on a pipe, for
 * unspool_recording_from_descriptor(), so copies of stacks never reach the disk.
 */
#ifndef UNSPOOL_SAMPLER_H
#define UNSPOOL_SAMPLER_H

#include <unspool/common.h>

typedef struct unspool_sampler unspool_sampler;

enum {
    UNSPOOL_SAMPLER_FROM_EXEC = 1 << 0, /* The processes are sampled from their next exec on. */
    UNSPOOL_SAMPLER_FRAME_POINTERS = 1 << 1, /* Only the kernel's chain is taken, and no copy. */
    UNSPOOL_SAMPLER_NO_STACKS = 1 << 2,
    /* With neither of these, BPF is used if it can be, and otherwise perf events alone. */
    UNSPOOL_SAMPLER_BPF = 1 << 3,
    UNSPOOL_SAMPLER_PERF_EVENTS = 1 << 4,
    UNSPOOL_SAMPLER_CHILDREN = 1 << 5,  /* Also the descendants that the processes have already. */
    UNSPOOL_SAMPLER_THREADS = 1 << 6,   /* `pids` names threads, and only those are sampled. */
    UNSPOOL_SAMPLER_USER_ONLY = 1 << 7, /* No samples in the kernel, as with :u on each event. */
    UNSPOOL_SAMPLER_WALL = 1 << 8,      /* Adds the event "wall": each thread's elapsed time. */
    UNSPOOL_SAMPLER_OFF_CPU = 1 << 9,   /* The same, but only the time that it waits. */
    /*
     * For low rates: samples come up to 0.25 s late, which saves most wake-ups. A process that
     * lives for under 50 ms may then be gone before its files are opened. Idle processors are not
     * sampled.
     */
    UNSPOOL_SAMPLER_UNHURRIED = 1 << 10,
};

typedef struct unspool_sampler_options {
    size_t size;
    /* These, their threads, and all that they start. With none, every process on the machine. */
    const int32_t *pids;
    size_t pid_count;
    const char *events;     /* Parted by commas; see docs/record.md. The default is "cpu-clock". */
    uint64_t frequency;     /* Samples a second. Default 999, and every hit of a tracepoint. */
    uint64_t period;        /* In place of a frequency: events between samples. */
    size_t stack_copy_size; /* The default is the most that the source can take. */
    const char *const *command_line; /* For the recording's header; ends with NULL. May be NULL. */
    unspool_warn_fn *warn;           /* Called by the start and by the free. */
    void *warn_context;
    uint64_t flags;
    const uint32_t *uid; /* In place of `pids`: this user's processes, and all that they start. */
    const char *cgroup;  /* In place of `pids`: a cgroup's path below the mount point. */
    const char *cpus;    /* Only these processors, as in "0-3,7". */
    const char *clock;   /* Of the samples' times; see docs/record.md. Default "monotonic". */
    size_t buffer_size;  /* Bytes of the kernel's buffer for each processor. It is rounded up. */
    uint64_t delay_milliseconds; /* From the start to the first sample. */

    /*
     * The path of libunspool-alloc.so, to sample the allocations of one process from its exec on,
     * and of its children. The exec needs unspool_sampler_environment(). Nothing else is sampled
     * then unless other options ask for it.
     */
    const char *alloc_library;
    const char *alloc_program; /* As execvp() will get it, to refuse one that cannot be hooked. */
    uint64_t alloc_interval;   /* The mean bytes between samples, or 1 for all. Default 96 KiB. */

    /* Bytes of samples that may wait for the reader before more are lost. Default 64 to 256 MiB. */
    uint64_t backlog_size;
} unspool_sampler_options;

/*
 * Starts, on a thread of its own. Returns NULL on failure. If the kernel refuses, the message gives
 * the cause, and any setting to change.
 */
UNSPOOL_API unspool_sampler *unspool_sampler_start(const unspool_sampler_options *options,
                                                   unspool_error *error);

/* The next three give what the sampler owns, which lasts until it is freed. All are thread-safe. */

/* Why BPF is not used, as in "it needs Linux 5.17", or NULL if it is. */
UNSPOOL_API const char *unspool_sampler_why_not_bpf(const unspool_sampler *sampler);

/* The variables that the process's exec needs, as "NAME=VALUE", up to a NULL. */
UNSPOOL_API const char *const *unspool_sampler_environment(const unspool_sampler *sampler);

/* Once the pipe has ended: why no allocation could be sampled, or NULL. */
UNSPOOL_API const char *unspool_sampler_why_no_allocations(const unspool_sampler *sampler);

/*
 * The pipe, which stays the sampler's. It ends after a stop, or when the last process exits.
 * Samples may wait for about 0.2 s before they are sent.
 */
UNSPOOL_API int unspool_sampler_descriptor(const unspool_sampler *sampler);

/* Takes no more samples. Those already taken still come. Thread-safe and signal-safe. */
UNSPOOL_API void unspool_sampler_stop(unspool_sampler *sampler);

/*
 * While it sheds, samples are counted as lost and not sent. Mappings and forks still are, so later
 * stacks are as good as ever. Thread-safe and signal-safe.
 */
UNSPOOL_API void unspool_sampler_shed(unspool_sampler *sampler, bool sheds);

/* Drops whatever has not been read. */
UNSPOOL_API void unspool_sampler_free(unspool_sampler *sampler);

#endif
