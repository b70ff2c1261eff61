/* From a perf recording to exact stacks, as perf's text or as a profile. */
#ifndef UNSPOOL_RECORDING_H
#define UNSPOOL_RECORDING_H

#include <unspool/locate.h>
#include <unspool/shape.h>
#include <unspool/symbolize.h>
#include <unspool/unwind.h>

/* A recording is a stream, so each handle can be written out, iterated or profiled once. */
typedef struct unspool_recording unspool_recording;

/* Which stacks show the functions that were inlined. */
typedef enum unspool_inlining {
    UNSPOOL_INLINE_UNWOUND, /* Those unwound from stack copies, as perf does. */
    UNSPOOL_INLINE_ALWAYS,  /* Those from frame pointers too. */
    UNSPOOL_INLINE_NEVER,
} unspool_inlining;

/* Told how many of the recording's bytes are done, by one thread at a time. A pipe's total is 0. */
typedef void unspool_progress_fn(void *context, uint64_t done, uint64_t total);

enum {
    /*
     * Continues a stack whose copy ran out with frames of its thread's other samples, where they
     * all agree. The recording is read twice, so it cannot be a pipe.
     */
    UNSPOOL_RECORDING_STITCH = 1 << 0,
    /* Shows an interpreter's own C frames too, among those of its language. */
    UNSPOOL_RECORDING_RUNTIME_FRAMES = 1 << 1,
    /* Continues each blocked stack with that of the thread which woke it, if that was recorded. */
    UNSPOOL_RECORDING_WAKERS = 1 << 2,
    /*
     * Maps a perf.data file into memory, which is faster than reading it. If the file is cut short
     * meanwhile, the process may get SIGBUS, as it may for a binary.
     */
    UNSPOOL_RECORDING_MAP_FILE = 1 << 3,
};

typedef struct unspool_recording_options {
    size_t size;
    unspool_locator *locator; /* Must outlive the recording. With NULL, the default places. */
    const char *kallsyms;     /* A copy of the recorded kernel's /proc/kallsyms. */
    unspool_demangle_fn *demangle;
    void *demangle_context;
    unspool_warn_fn *warn;
    void *warn_context;
    unspool_progress_fn *progress;
    void *progress_context;
    size_t jobs;       /* Threads, at most 32. The default is one a processor, up to 8. */
    size_t max_frames; /* Of kernel frames, and of user frames. Default 1,048,576. */
    size_t inlining;   /* An unspool_inlining. */

    /* Which samples to keep, as perf's options of these names have it. With NULL, all. */
    const char *pids; /* Such as "7,12". */
    const char *tids;
    const char *comms; /* Names of threads. */
    const char *cpus;  /* Such as "0-3,7". */
    const char *times; /* Seconds, such as "5.25,6 8,". */

    uint64_t flags;

    /*
     * Shapes the profiles that are written or copied. It must outlive the recording, which then
     * cannot be stored, iterated or written as perf's text.
     */
    const unspool_shape *shape;
    uint64_t states; /* The bit 1 << state for each unspool_thread_state to keep. With 0, all. */

    /* These choose among the samples of the agent's intervals, and are refused for other input. */
    const char *programs;   /* Base names or paths of executables, such as "java,/bin/sh". */
    const char *containers; /* Ids, or the starts of them. */
    const char *units;      /* systemd's, with or without ".service". */
    uint64_t since, until;  /* Nanoseconds since 1970, in place of `times`. `until` is excluded. */
} unspool_recording_options;

/*
 * Opens a file, a FIFO or the folder of `perf record --threads`. It also opens folded stacks, the
 * agent's folder or a file of its intervals, which can only be profiled, compared or written as a
 * profile. The options' strings are needed only during the call. Returns NULL on failure.
 */
UNSPOOL_API unspool_recording *unspool_recording_open(const char *path,
                                                      const unspool_recording_options *options,
                                                      unspool_error *error);

/* The same for an open file or pipe, which stays the caller's. `name` appears in messages. */
UNSPOOL_API unspool_recording *
unspool_recording_from_descriptor(const char *name, int descriptor,
                                  const unspool_recording_options *options, unspool_error *error);

UNSPOOL_API void unspool_recording_close(unspool_recording *recording);

enum {
    UNSPOOL_SCRIPT_HEADER = 1 << 0,      /* Begin with what the recording says of itself. */
    UNSPOOL_SCRIPT_NANOSECONDS = 1 << 1, /* Nine decimals of time. */
    UNSPOOL_SCRIPT_NO_STACKS = 1 << 2,   /* One line a sample. */
    /* Lines for records that are not samples. */
    UNSPOOL_SCRIPT_TASK_EVENTS = 1 << 3,
    UNSPOOL_SCRIPT_MMAP_EVENTS = 1 << 4,
    UNSPOOL_SCRIPT_SWITCH_EVENTS = 1 << 5,
    UNSPOOL_SCRIPT_LOST_EVENTS = 1 << 6,
};

typedef struct unspool_script_options {
    size_t size;
    const char *fields; /* As for `perf script -F`, such as "+pid,-period". */
    uint64_t flags;
} unspool_script_options;

/*
 * Writes every sample as `perf script` lays it out. To show the payloads of tracepoints it forks a
 * helper, and waits for it before it returns. With the fields "-trace" it never does.
 */
UNSPOOL_API bool unspool_recording_write_script(unspool_recording *recording,
                                                const unspool_script_options *options,
                                                unspool_write_fn *write, void *context,
                                                unspool_error *error);

enum {
    UNSPOOL_PROFILE_BY_COUNT = 1 << 0,   /* Each sample weighs 1, not its period. */
    UNSPOOL_PROFILE_COMPRESSED = 1 << 1, /* "firefox" and "otlp" by gzip, "data" by zstd. */
    /* For "data": saves the binaries in perf's build-id cache, for later readings. */
    UNSPOOL_PROFILE_CACHE_BINARIES = 1 << 2,
    /* For "data": the locator keeps the binaries that are gone from their paths. */
    UNSPOOL_PROFILE_KEEP_BINARIES = 1 << 3,
    /*
     * Only for unspool_recording_store(): the caller will read the file next, with the same
     * locator. It implies KEEP_BINARIES, and leaves out the warnings that the next reading would
     * repeat.
     */
    UNSPOOL_PROFILE_INTERMEDIATE = 1 << 4,
};

typedef struct unspool_profile_options {
    size_t size;
    const char *format; /* A name from docs/export.md. The default is "folded". */
    const char *event;  /* The default is the first that was recorded, or for "data" all. */
    uint64_t flags;
    /*
     * Wasm modules that Wasmtime ran. If there is any, stacks keep only their frames, and samples
     * with none are left out. Not for "data". They are used only during the call.
     */
    const unspool_module *const *guests;
    size_t guest_count;

    /* The rest are only for "otlp". */
    const char *const *attributes; /* Each is "key=value", and is set on every resource. */
    size_t attribute_count;
    /*
     * To split a large profile: its samples are cut into `part_count` runs, and only run `part` is
     * written, as a whole message. Part k of n has the samples of parts 2k and 2k + 1 of 2n. A part
     * with no samples is an empty message.
     */
    uint32_t part, part_count;
} unspool_profile_options;

/* Writes the samples of one event as a profile. */
UNSPOOL_API bool unspool_recording_write_profile(unspool_recording *recording,
                                                 const unspool_profile_options *options,
                                                 unspool_write_fn *write, void *context,
                                                 unspool_error *error);

/*
 * As unspool_write_fn, but the bytes go at `offset`, over any that are there. A `size` of 0 says
 * that the file ends at `offset`, so that whatever lies beyond may be cut off.
 */
typedef bool unspool_write_at_fn(void *context, uint64_t offset, const void *data, size_t size);

/*
 * Writes the format "data", whatever `options` names, into an empty file that can seek. Unlike
 * unspool_recording_write_profile() it needs no temporary file. From a pipe, samples are written as
 * they come, and the file can be read even if this call fails or never returns. After a failed
 * write, one more may come to mend what is already there.
 */
UNSPOOL_API bool unspool_recording_store(unspool_recording *recording,
                                         const unspool_profile_options *options,
                                         unspool_write_at_fn *write_at, void *context,
                                         unspool_error *error);

typedef struct unspool_recording_summary {
    size_t size;
    uint64_t samples;      /* Those written. */
    uint64_t lost;         /* Those that the kernel dropped. */
    uint64_t unwound;      /* Samples with a copy of a user stack. */
    uint64_t ends[16];     /* By unspool_end, of unwound samples and those with no user stack. */
    uint64_t short_copies; /* Of those whose copy ran out: the kernel stopped before it was full. */
    uint64_t missing_files;   /* Of those with no rule: the last frame's binary was not found. */
    uint64_t guessed;         /* Unwound stacks with a guessed frame in them. */
    uint64_t stack_copy_size; /* The most that the recorder asked for, in bytes. */
    uint64_t joined;          /* Whole stacks that were stitched. */
    /* With those that a filter or the choice of event left out. `lost` is a share of these. */
    uint64_t samples_read;
    uint64_t with_language; /* Stacks with frames of a language, such as Python or Java. */
    uint64_t with_python;   /* Of `with_language`: the language is Python. */
    uint64_t stale;         /* Of `with_language`: some of the language's frames may be stale. */
    /* Nanoseconds of elapsed time by unspool_thread_state, if waits were recorded. */
    uint64_t state_times[8];
    uint64_t time_without_stack; /* The part of `state_times` whose stack was not seen. */
    /* The totals of a whole recording of allocations, whatever is filtered or chosen; or else 0. */
    uint64_t alloc_bytes, alloc_count, live_bytes, peak_bytes;
} unspool_recording_summary;

/* Counts of the samples written, and of how their stacks ended. The caller sets `summary->size`. */
UNSPOOL_API void unspool_recording_get_summary(const unspool_recording *recording,
                                               unspool_recording_summary *summary);

#endif
