#include "profile/profiler.h"

#include "base/file.h"
#include "base/jobs.h"
#include "profile/eviction.h"
#include "profile/language_locations.h"
#include "profile/pipeline.h"
#include "profile/unnamed.h"
#include "profile/wakers.h"

enum {
    SMALLEST_HEADROOM = 64 << 10,
    FEW_BATCHES = 16,
    SMALLEST_MEMORY_LIMIT = 32 << 20, /* Of a guard. */
};

bool us_profiler_init(struct profiler *profiler, const unspool_recording_options *options,
                      struct sample_source *source, unspool_error *error)
{
    profiler->options = *options;
    profiler->options.jobs = us_count_jobs(options->jobs);
    profiler->options.max_frames = options->max_frames ? options->max_frames : DEFAULT_MAX_FRAMES;
    profiler->warner = (struct warner){options->warn, options->warn_context};
    profiler->source = source;
    profiler->binaries.guard = us_new_guard();
    us_profiler_set_budget(profiler, UINT64_MAX);
    profiler->binaries.options = &profiler->options;
    profiler->binaries.warner = &profiler->warner;
    profiler->binaries.source = source;
    profiler->binaries.unmapped = (struct binary){.rendering_lock = PTHREAD_MUTEX_INITIALIZER};
    profiler->processes.binaries = profiler->processes.jit_logs.binaries = &profiler->binaries;
    profiler->processes.runtime_host =
        (struct runtime_host){&profiler->binaries, .lock = PTHREAD_MUTEX_INITIALIZER};
    us_names_init(&profiler->kernel.names, options->demangle, options->demangle_context,
                  profiler->warner);
    for (size_t kind = 0; kind < LOCATION_KINDS; kind++)
        profiler->unmapped[kind].kind = (uint8_t)kind;

    struct mapping kernel = {BINARY_KERNEL, .path = KERNEL_PATH};
    profiler->whole_kernel.tag = us_binary_of_mapping(&profiler->binaries, &kernel);
    profiler->processes.kernel.space = unspool_space_new(NULL);
    if (!profiler->whole_kernel.tag || !profiler->processes.kernel.space)
        return us_fail_memory(error);
    if ((options->flags & UNSPOOL_RECORDING_WAKERS) &&
        !(profiler->wakers = us_binary_of_language(&profiler->binaries, WAKERS_BINARY)))
        return us_fail_memory(error);
    return us_filter_init(&profiler->filter, options, error);
}

void us_profiler_free(struct profiler *profiler)
{
    us_pipeline_free(profiler->pipeline);
    us_filter_free(&profiler->filter);
    us_processes_free(&profiler->processes);
    us_binaries_free(&profiler->binaries);
    us_kernel_free(&profiler->kernel);
}

/* ---- The budget ---- */

/* Eviction begins early, as the batches that are under way by then still read rules and names. */
static size_t usual_threshold(const struct profiler *profiler)
{
    return profiler->memory_budget / 4 * 3;
}

void us_profiler_set_budget(struct profiler *profiler, uint64_t bytes)
{
    profiler->memory_budget = (size_t)MIN(bytes, SIZE_MAX / 2);
    profiler->binaries.has_budget = bytes < SIZE_MAX / 2;
    profiler->binaries.guard.memory_limit =
        profiler->binaries.has_budget ? MAX(profiler->memory_budget, SMALLEST_MEMORY_LIMIT)
                                      : DEFAULT_MEMORY_BUDGET;
    profiler->eviction_threshold = usual_threshold(profiler);
}

static void evict(struct profiler *profiler, const struct sink *sink, size_t goal)
{
    us_pipeline_clear_caches(profiler->pipeline);
    if (!us_evict(profiler, goal, !sink->lists_binaries))
        us_fail_memory(&profiler->failure);
}

/* What cannot be evicted raises the threshold, or every batch would pause to try again. */
static void keep_to_budget(struct profiler *profiler, const struct sink *sink)
{
    if (profiler_size(profiler) < profiler->eviction_threshold)
        return;
    evict(profiler, sink, profiler->memory_budget / 2);
    size_t size = profiler_size(profiler);
    profiler->eviction_threshold =
        MAX(usual_threshold(profiler), size + MAX(size / 8, SMALLEST_HEADROOM));
    if (size > profiler->memory_budget && !profiler->has_warned_of_budget) {
        us_warn(&profiler->warner,
                "the programs that are running need %zu KB for their rules and names, which is "
                "over the budget of %zu KB",
                size >> 10, profiler->memory_budget >> 10);
        profiler->has_warned_of_budget = true;
    }
}

/* ---- Feeding ---- */

static void warn_of_new_troubles(struct profiler *profiler)
{
    profiler->source->warn(profiler->source, &profiler->warner);
    us_binaries_warn(&profiler->binaries);
    us_warn_of_unnamed(&profiler->binaries, &profiler->warner);
}

/* Frees the pipeline and the locations at once, as writing a profile out needs memory too. */
static void finish(struct profiler *profiler)
{
    profiler->has_finished = true;
    us_pipeline_free(profiler->pipeline);
    profiler->pipeline = NULL;
    us_warn_of_late_jit_logs(&profiler->processes.jit_logs, &profiler->warner);
    for (size_t i = 0; i < profiler->binaries.list.count; i++) {
        struct binary *binary = profiler->binaries.list.items[i];
        /* A language's locations hold their names, which the last samples still point to. */
        if (binary->kind != BINARY_LANGUAGE)
            us_drop_locations(&profiler->binaries, binary);
    }

    warn_of_new_troubles(profiler);
    if (profiler->wakers && !profiler->source->has_wakers)
        us_warn(&profiler->warner,
                "%s: it has no wakers, which only record --wall through BPF finds",
                profiler->source->name);
    us_warn_of_absent_guests(&profiler->processes.jit_logs.guests, &profiler->warner);
}

/* Runs the pipeline until it is idle. Gives UNSPOOL_FEEDING_REACHED_LIMIT if it can go on. */
static unspool_feeding run_once(struct profiler *profiler, const struct sink *sink,
                                struct feeding_limit *limit, unspool_error *error)
{
    unspool_error *failure = &profiler->failure;
    if (profiler->has_finished && !failure->status)
        return UNSPOOL_FEEDING_ENDED;
    if (!failure->status)
        keep_to_budget(profiler, sink);
    if (!failure->status && !profiler->pipeline &&
        !(profiler->pipeline = us_pipeline_new(profiler)))
        us_fail_memory(failure);
    if (failure->status || !us_pipeline_run(profiler->pipeline, sink, limit, failure)) {
        us_fail(error, failure->status, "%s", failure->message);
        return UNSPOOL_FEEDING_FAILED;
    }
    if (profiler->source->has_ended) {
        finish(profiler);
        return UNSPOOL_FEEDING_ENDED;
    }
    return atomic_exchange(&profiler->is_cancelled, false) ? UNSPOOL_FEEDING_CANCELLED
                                                           : UNSPOOL_FEEDING_REACHED_LIMIT;
}

unspool_feeding us_profiler_feed(struct profiler *profiler, const struct sink *sink,
                                 uint64_t most_samples, unspool_error *error)
{
    struct feeding_limit limit = {most_samples, UINT64_MAX};
    unspool_feeding result;
    do
        result = run_once(profiler, sink, &limit, error);
    while (result == UNSPOOL_FEEDING_REACHED_LIMIT && limit.samples);
    return result;
}

unspool_feeding us_profiler_feed_some(struct profiler *profiler, const struct sink *sink,
                                      unspool_error *error)
{
    /* A live source's next batch may be long in coming. */
    struct feeding_limit limit = {UINT64_MAX, profiler->source->total_size ? FEW_BATCHES : 1};
    return run_once(profiler, sink, &limit, error);
}

void us_profiler_reset(struct profiler *profiler, const struct sink *sink)
{
    if (!profiler->pipeline || profiler->failure.status)
        return;
    warn_of_new_troubles(profiler);
    evict(profiler, sink, SIZE_MAX);
    profiler->eviction_threshold = usual_threshold(profiler);
    for (size_t i = 0; i < profiler->binaries.list.count; i++)
        us_clear_renderings(profiler->binaries.list.items[i]);
    for (size_t kind = 0; kind < LOCATION_KINDS; kind++)
        profiler->unmapped[kind].rendering = NULL;
}

void us_profiler_trim(struct profiler *profiler, const struct sink *sink, size_t goal)
{
    if (!profiler->pipeline || profiler->failure.status)
        return;
    if (profiler_size(profiler) > goal) {
        profiler->evicts_from_busy = true;
        evict(profiler, sink, goal);
        profiler->evicts_from_busy = false;
        profiler->eviction_threshold = usual_threshold(profiler);
    }
    for (size_t i = 0; i < profiler->binaries.list.count; i++) {
        const struct binary_file *file = profiler->binaries.list.items[i]->file;
        if (!file)
            continue;
        us_file_release_pages(file->module->binary->mapped_file);
        if (file->module->debug)
            us_file_release_pages(file->module->debug->mapped_file);
    }
}
