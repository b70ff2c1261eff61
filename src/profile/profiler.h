/*
 * The profiler takes samples from a source, walks and names their stacks, and gives them to a sink.
 * It lasts for as long as the source does, within a budget of memory.
 */
#ifndef UNSPOOL_PROFILE_PROFILER_H
#define UNSPOOL_PROFILE_PROFILER_H

#include <unspool/profile.h>

#include "profile/filter.h"
#include "profile/naming.h"
#include "profile/processes.h"
#include "profile/source.h"

enum {
    DEFAULT_MEMORY_BUDGET = 1 << 30,
    DEFAULT_MAX_FRAMES = 1 << 20,
};

/* What one thread has for rendering. */
struct workspace {
    struct text scratch;
    struct location_names names;
};

/* An output's part in the pipeline. A profiler has only one, as locations keep its renderings. */
struct sink {
    void *context;
    /* Turns a batch into bytes, on many threads at once. Sets `out->failed` if memory runs out. */
    void (*render)(void *context, const struct batch *batch, struct workspace *workspace,
                   struct text *out);
    /* Takes each batch's bytes, on one thread at a time and in order. */
    bool (*commit)(void *context, struct bytes rendered, unspool_error *error);

    bool skips_stacks;   /* The output shows only each sample's own address. */
    bool skips_names;    /* The output has no names, so the kernel's symbols are not loaded. */
    bool stores_names;   /* It stores those symbols, so they are loaded, with no warning. */
    bool keeps_steps;    /* A language's frames are not merged with the native ones. */
    bool lists_binaries; /* The output lists all binaries at the end, so none may be forgotten. */
};

struct profiler {
    unspool_recording_options options; /* With the defaults filled in. */
    struct warner warner;
    struct sample_source *source;
    struct filter filter;
    const struct caller_links *caller_links; /* NULL unless stacks are stitched. */
    atomic_bool is_cancelled;

    size_t memory_budget;
    size_t eviction_threshold; /* Feeding pauses to evict when the binaries' size reaches this. */
    bool has_warned_of_budget;
    bool evicts_from_busy; /* Only during us_profiler_trim(). */

    /* Only the thread that is reading the source changes these. */
    struct binaries binaries;
    struct processes processes;

    struct binary *wakers; /* NULL unless they are shown. See wakers.h. */
    struct kernel kernel;
    struct region whole_kernel;               /* For kernel addresses that no mapping covers. */
    struct location unmapped[LOCATION_KINDS]; /* For user addresses that none covers. */

    struct pipeline *pipeline; /* NULL before the first sample and after the last. */
    unspool_recording_summary summary;
    bool has_finished;
    unspool_error failure; /* Stays set after the first failure. */
};

/*
 * Sets up a zeroed profiler. `options` must have a locator, and what it points to must outlive the
 * profiler, but for the filters. The source need not be open yet. On failure, free it all the same.
 */
bool us_profiler_init(struct profiler *profiler, const unspool_recording_options *options,
                      struct sample_source *source, unspool_error *error);
/* A new profiler has no budget. */
void us_profiler_set_budget(struct profiler *profiler, uint64_t bytes);
void us_profiler_free(struct profiler *profiler);

/* Feeds the next `most_samples` samples to the sink. */
unspool_feeding us_profiler_feed(struct profiler *profiler, const struct sink *sink,
                                 uint64_t most_samples, unspool_error *error);

static inline bool profiler_feed_all(struct profiler *profiler, const struct sink *sink,
                                     unspool_error *error)
{
    return us_profiler_feed(profiler, sink, UINT64_MAX, error) == UNSPOOL_FEEDING_ENDED;
}

/*
 * Feeds a few batches, and perhaps no sample. Nothing is evicted before the next call, so the sink
 * may keep names until then.
 */
unspool_feeding us_profiler_feed_some(struct profiler *profiler, const struct sink *sink,
                                      unspool_error *error);

/*
 * For a sink that starts afresh: gives the warnings so far, clears every rendering, and forgets
 * what dead processes left.
 */
void us_profiler_reset(struct profiler *profiler, const struct sink *sink);

/* Evicts down to `goal` bytes, even from busy processes, and gives mapped pages back. */
void us_profiler_trim(struct profiler *profiler, const struct sink *sink, size_t goal);

static inline void profiler_await_logs(struct profiler *profiler, enum awaited_logs awaited)
{
    profiler->processes.jit_logs.awaited = awaited;
    profiler->processes.jit_logs.awaiting_source = profiler->source;
}

/* The bytes that count against the budget. Only for the thread that is reading the source. */
static inline size_t profiler_size(const struct profiler *profiler)
{
    return atomic_load_explicit(&profiler->binaries.size, memory_order_relaxed) +
           dict_size(&profiler->processes.thread_names);
}

/* Whether reading should stop now, for a cancellation or an eviction. */
static inline bool profiler_must_pause(const struct profiler *profiler)
{
    return atomic_load_explicit(&profiler->is_cancelled, memory_order_relaxed) ||
           profiler_size(profiler) >= profiler->eviction_threshold;
}

#endif
