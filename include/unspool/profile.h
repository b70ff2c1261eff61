/*
 * Adding samples up: each function's own weight, its total, its callers and its callees.
 * examples/samples.c shows the whole path.
 */
#ifndef UNSPOOL_PROFILE_H
#define UNSPOOL_PROFILE_H

#include <unspool/recording.h>

/* ---- Profiles ---- */

/* Later releases may add to the end of these structs. Threads can share them, as none changes. */

typedef struct unspool_profile {
    uint64_t total; /* The weight of all its samples. */
    uint64_t sample_count;
    uint64_t lost_count; /* Samples of any event that were taken meanwhile, but dropped. */
    const char *event;
    const char *unit; /* Of every weight: "nanoseconds", "bytes" or "count". */
} unspool_profile;

/*
 * All the frames of one binary that have one name, whether they are inlined or not. Those with no
 * name count as one function, such as "[libc.so.6]". A stack that is not whole has a function such
 * as "[cut: no rule]" as its root.
 */
typedef struct unspool_function {
    uint64_t self;  /* The weight of the samples whose leaf it is. */
    uint64_t total; /* The weight of the samples whose stack holds it, however many times. */
    const char *name;
    const char *module;  /* The binary's path as recorded; NULL if it has none. */
    uint64_t self_count; /* How many samples `self` is the weight of. */
    /* These are NULL or 0 unless the profile is grouped by them. A file or line may be unknown. */
    const char *file, *program, *thread_name;
    int32_t pid, tid;
    uint32_t line;
} unspool_function;

typedef struct unspool_call {
    uint64_t weight; /* Of the samples whose stack holds this call, however many times. */
    const unspool_function *caller, *callee;
} unspool_call;

/*
 * These give NULL past the last. Functions are sorted by `self` and then by `total`, and calls by
 * weight, all with the largest first. Thread-safe and signal-safe.
 */
UNSPOOL_API const unspool_function *unspool_profile_function_at(const unspool_profile *profile,
                                                                size_t index);
UNSPOOL_API const unspool_call *unspool_function_caller_at(const unspool_function *function,
                                                           size_t index);
UNSPOOL_API const unspool_call *unspool_function_callee_at(const unspool_function *function,
                                                           size_t index);

/* Also frees its functions, calls and strings. */
UNSPOOL_API void unspool_profile_free(unspool_profile *profile);

/* ---- Profilers ---- */

/*
 * A profiler adds up one event of a recording, which may be a sampler's and never end. It can be
 * fed, asked for its profile, reset and fed again, for any length of time. While one thread uses
 * it or its recording, others may only cancel.
 */
typedef struct unspool_profiler unspool_profiler;

enum {
    UNSPOOL_PROFILER_LINES = 1 << 0, /* Looks up files and lines, to group by. */
    /* Keeps lines and each sample's time, for unspool_profiler_write(). */
    UNSPOOL_PROFILER_WRITABLE = 1 << 1,
    /* For a profile that is wanted only at the end: feeding waits for a JIT's log to catch up. */
    UNSPOOL_PROFILER_AWAIT_LOGS = 1 << 2,
};

typedef struct unspool_profiler_options {
    size_t size;
    const char *event; /* The default is the first that was recorded. */
    /*
     * The bytes that binaries, their rules and their names may take. Those least recently used are
     * dropped, and read again if need be. The profile so far is extra. The default is 1 GiB.
     */
    uint64_t memory_budget;
    uint64_t weight; /* An index into the event's weight types (samples.h). 1 counts samples. */
    uint64_t flags;
    const unspool_module *const *guests; /* As in unspool_profile_options. They must outlive it. */
    size_t guest_count;
} unspool_profiler_options;

/*
 * The recording can then be read only through the profiler. The caller still closes it, after
 * freeing the profiler. Returns NULL on failure.
 */
UNSPOOL_API unspool_profiler *unspool_profiler_new(unspool_recording *recording,
                                                   const unspool_profiler_options *options,
                                                   unspool_error *error);

UNSPOOL_API void unspool_profiler_free(unspool_profiler *profiler);

/* Why feeding stopped. After the last two, feeding can go on, and no sample is lost. */
typedef enum unspool_feeding {
    UNSPOOL_FEEDING_FAILED,
    UNSPOOL_FEEDING_ENDED, /* The recording has no more samples. */
    UNSPOOL_FEEDING_REACHED_LIMIT,
    UNSPOOL_FEEDING_CANCELLED,
} unspool_feeding;

/* Adds the next `max_samples` samples, or with 0 all. It waits for a live recording's. */
UNSPOOL_API unspool_feeding unspool_profiler_feed(unspool_profiler *profiler, uint64_t max_samples,
                                                  unspool_error *error);

/*
 * Stops the feeding that is under way, or else the next, once the samples that it has already read
 * are added. Thread-safe and signal-safe.
 */
UNSPOOL_API void unspool_profiler_cancel(unspool_profiler *profiler);

/*
 * The profile since the last reset, or NULL on failure. The caller frees it with
 * unspool_profile_free(), and it may outlive the profiler.
 */
UNSPOOL_API unspool_profile *unspool_profiler_copy_profile(const unspool_profiler *profiler,
                                                           unspool_error *error);

/* What a profile's rows can be told apart by. */
enum {
    UNSPOOL_GROUP_BY_MODULE = 1 << 0,
    UNSPOOL_GROUP_BY_FUNCTION = 1 << 1, /* And by module. */
    UNSPOOL_GROUP_BY_FILE = 1 << 2,
    UNSPOOL_GROUP_BY_LINE = 1 << 3,    /* And by file. */
    UNSPOOL_GROUP_BY_PROGRAM = 1 << 4, /* The base name of the process's executable. */
    UNSPOOL_GROUP_BY_THREAD_NAME = 1 << 5,
    UNSPOOL_GROUP_BY_THREAD = 1 << 6, /* By pid and tid, and by name. */
};

/*
 * Like unspool_profiler_copy_profile(), but it has no calls, and each of its functions is a group
 * of frames that agree in all of `keys`. A group's name is that of its function, or else of its
 * file, module, thread or program. A root such as "[cut: no rule]" keeps its own name.
 */
UNSPOOL_API unspool_profile *unspool_profiler_copy_groups(const unspool_profiler *profiler,
                                                          uint64_t keys, unspool_error *error);

/*
 * Writes the profile in any format but "data". It needs UNSPOOL_PROFILER_WRITABLE. Of the options,
 * only the format, those of "otlp" and UNSPOOL_PROFILE_COMPRESSED count, as the profiler's own have
 * settled the rest.
 */
UNSPOOL_API bool unspool_profiler_write(const unspool_profiler *profiler,
                                        const unspool_profile_options *options,
                                        unspool_write_fn *write, void *context,
                                        unspool_error *error);

/*
 * Gives the warnings about the samples so far, and drops those that have not been set aside. What
 * is known of living processes and of binaries is kept.
 */
UNSPOOL_API void unspool_profiler_reset(unspool_profiler *profiler);

/*
 * Frees memory now: the resident pages of mapped binaries, and their rules and names until those
 * take at most `bytes`. All are read again if need be, and the profile so far is kept.
 */
UNSPOOL_API void unspool_profiler_trim(unspool_profiler *profiler, uint64_t bytes);

/*
 * For a sliding window: like a reset, but the samples stay in the profile as one interval. Only
 * the last `max_intervals` are kept. Returns false if memory ran out.
 */
UNSPOOL_API bool unspool_profiler_set_aside(unspool_profiler *profiler, size_t max_intervals,
                                            unspool_error *error);

#endif
