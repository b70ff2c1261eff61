#include "profile/pipeline.h"

#include <stdlib.h>

#include "base/jobs.h"
#include "profile/naming.h"
#include "profile/stacks.h"
#include "profile/unnamed.h"

enum {
    MOST_BATCHES = 256, /* So many are under way only while the kernel's symbols load. */
    MOST_WAITING_FRAMES = 1 << 19,
};

enum stage {
    STAGE_FREE,
    STAGE_READ,
    STAGE_UNWOUND,
    STAGE_RENDERED,
};

struct slot {
    enum stage stage;
    struct batch *batch;
};

struct worker {
    struct pipeline *pipeline;
    struct unwinder unwinder;
    struct workspace workspace;
    unspool_error error;
};

struct pipeline {
    struct profiler *profiler;
    const struct sink *sink;
    size_t jobs;

    pthread_mutex_t lock; /* Guards all that follows, but for each thread's own worker. */
    pthread_cond_t changed;
    struct slot slots[MOST_BATCHES];
    VEC(struct batch *) spare; /* The last one is the likeliest to be in the processor's cache. */
    struct text outputs[2 * MOST_JOBS];
    /* How many batches have been read, taken to unwind, taken to render, and committed. */
    uint64_t read, unwinding, rendering, committed;
    size_t waiting_frames;
    struct feeding_limit limit;
    bool is_reading, is_committing, has_stopped_reading;
    enum {
        KERNEL_UNREAD,
        KERNEL_LOADING,
        KERNEL_LOADED
    } kernel_state;
    unspool_error failure;

    struct worker workers[];
};

static struct slot *slot_of(struct pipeline *pipeline, uint64_t index)
{
    return &pipeline->slots[index % MOST_BATCHES];
}

static struct text *output_of(struct pipeline *pipeline, uint64_t index)
{
    return &pipeline->outputs[index % (2 * pipeline->jobs)];
}

/* Takes the lock again. */
static void end_task(struct worker *worker, bool is_done)
{
    struct pipeline *pipeline = worker->pipeline;
    pthread_mutex_lock(&pipeline->lock);
    if (!is_done && !pipeline->failure.status)
        pipeline->failure = worker->error;
    pthread_cond_broadcast(&pipeline->changed);
}

/* Each task is entered and left with the lock held, and returns false if it is not ready. */

static bool try_commit(struct worker *worker)
{
    struct pipeline *pipeline = worker->pipeline;
    struct slot *slot = slot_of(pipeline, pipeline->committed);
    if (pipeline->is_committing || slot->stage != STAGE_RENDERED)
        return false;
    const struct text *output = output_of(pipeline, pipeline->committed);
    pipeline->is_committing = true;
    pthread_mutex_unlock(&pipeline->lock);

    const struct profiler *profiler = pipeline->profiler;
    bool is_done =
        pipeline->sink->commit(pipeline->sink->context, text_bytes(output), &worker->error);
    if (profiler->options.progress)
        profiler->options.progress(profiler->options.progress_context, slot->batch->progress,
                                   profiler->source->total_size);

    end_task(worker, is_done);
    pipeline->is_committing = false;
    pipeline->waiting_frames -= slot->batch->frames.count;
    pipeline->spare.items[pipeline->spare.count++] = slot->batch;
    *slot = (struct slot){0};
    pipeline->committed++;
    return true;
}

static bool try_load_kernel(struct worker *worker)
{
    struct pipeline *pipeline = worker->pipeline;
    const struct slot *slot = slot_of(pipeline, pipeline->rendering);
    if (pipeline->kernel_state != KERNEL_UNREAD || slot->stage != STAGE_UNWOUND ||
        !slot->batch->needs_kernel_names)
        return false;
    struct profiler *profiler = pipeline->profiler;
    profiler->kernel.identity = slot->batch->kernel;
    if (!profiler->options.kallsyms) {
        profiler->kernel.recorded = profiler->source->kernel_symbols;
        if (profiler->source->stored_names->has_kernel)
            profiler->kernel.stored = profiler->source->stored_names;
    }
    pipeline->kernel_state = KERNEL_LOADING;
    pthread_mutex_unlock(&pipeline->lock);

    us_kernel_load(&profiler->kernel, &profiler->options,
                   profiler->source->kernel == RECORDED_KERNEL_OURS, !pipeline->sink->stores_names);

    end_task(worker, true);
    pipeline->kernel_state = KERNEL_LOADED;
    return true;
}

static bool try_render(struct worker *worker)
{
    struct pipeline *pipeline = worker->pipeline;
    struct slot *slot = slot_of(pipeline, pipeline->rendering);
    if (pipeline->rendering == pipeline->unwinding || slot->stage != STAGE_UNWOUND ||
        pipeline->rendering - pipeline->committed == 2 * pipeline->jobs ||
        (slot->batch->needs_kernel_names && pipeline->kernel_state != KERNEL_LOADED))
        return false;
    struct text *output = output_of(pipeline, pipeline->rendering++);
    pthread_mutex_unlock(&pipeline->lock);

    output->size = 0;
    if (!pipeline->sink->skips_names)
        us_index_symbols_of_batch(slot->batch);
    pipeline->sink->render(pipeline->sink->context, slot->batch, &worker->workspace, output);
    struct binaries *binaries = &pipeline->profiler->binaries;
    if (binaries->reports_unnamed)
        us_count_unnamed(binaries, slot->batch, pipeline->sink->skips_names);

    end_task(worker, !output->failed || us_fail_memory(&worker->error));
    slot->stage = STAGE_RENDERED;
    return true;
}

/* NULL if memory ran out. There is always room to put the batch back among the spare ones. */
static struct batch *take_batch(struct pipeline *pipeline)
{
    if (!vec_reserve(&pipeline->spare, MOST_BATCHES - pipeline->spare.count))
        return NULL;
    struct batch *batch = pipeline->spare.count ? pipeline->spare.items[--pipeline->spare.count]
                                                : calloc(1, sizeof *batch);
    if (batch) {
        batch->number = pipeline->read + 1;
        batch->most_samples = (size_t)MIN(pipeline->limit.samples, SIZE_MAX);
        batch->samples.count = batch->frames.count = batch->other_count = batch->captured_size = 0;
        batch->language_steps.count = 0;
        batch->needs_kernel_names = false;
    }
    return batch;
}

static bool fill_batch(struct profiler *profiler, struct batch *batch, unspool_error *error)
{
    profiler->binaries.batch_number = batch->number;
    return profiler->source->fill(profiler->source, profiler, batch, error) &&
           (us_read_new_cgroups(&profiler->processes) || us_fail_memory(error)) &&
           (!batch->runtimes.count || us_teach_runtimes(profiler, batch) || us_fail_memory(error));
}

static bool try_read(struct worker *worker)
{
    struct pipeline *pipeline = worker->pipeline;
    struct profiler *profiler = pipeline->profiler;
    size_t most = pipeline->kernel_state == KERNEL_LOADING ? MOST_BATCHES : 4 * pipeline->jobs;
    if (pipeline->is_reading || pipeline->has_stopped_reading ||
        pipeline->read - pipeline->unwinding >= pipeline->jobs ||
        pipeline->read - pipeline->committed >= most ||
        pipeline->waiting_frames > MOST_WAITING_FRAMES)
        return false;
    struct batch *batch = take_batch(pipeline);
    pipeline->is_reading = true;
    pthread_mutex_unlock(&pipeline->lock);

    bool is_done =
        batch ? fill_batch(profiler, batch, &worker->error) : us_fail_memory(&worker->error);

    end_task(worker, is_done);
    pipeline->is_reading = false;
    if (is_done && !batch_is_empty(batch)) {
        pipeline->limit.samples -= MIN(batch->samples.count, pipeline->limit.samples);
        /* One very deep stack can make a batch as large as several. */
        pipeline->limit.batches -=
            MIN(pipeline->limit.batches, MAX(batch->captured_size / MOST_CAPTURED_BYTES, 1));
        *slot_of(pipeline, pipeline->read++) = (struct slot){STAGE_READ, batch};
    } else if (batch) {
        pipeline->spare.items[pipeline->spare.count++] = batch;
    }
    pipeline->has_stopped_reading = profiler->source->has_ended || !pipeline->limit.samples ||
                                    !pipeline->limit.batches || profiler_must_pause(profiler);
    return true;
}

static bool try_unwind(struct worker *worker)
{
    struct pipeline *pipeline = worker->pipeline;
    if (pipeline->unwinding == pipeline->read)
        return false;
    struct slot *slot = slot_of(pipeline, pipeline->unwinding++);
    pthread_cond_broadcast(&pipeline->changed);
    pthread_mutex_unlock(&pipeline->lock);

    const struct sink *sink = pipeline->sink;
    bool is_done =
        us_unwind_batch(&worker->unwinder, slot->batch, sink) || us_fail_memory(&worker->error);
    us_batch_end_walks(slot->batch, pipeline->profiler);
    slot->batch->needs_kernel_names &= !sink->skips_names || sink->stores_names;

    end_task(worker, is_done);
    pipeline->waiting_frames += slot->batch->frames.count;
    slot->stage = STAGE_UNWOUND;
    return true;
}

/*
 * Reading comes before unwinding, as only one thread can do it. But a lone thread must not wait for
 * a live source while it has samples in hand.
 */
static bool try_any_task(struct worker *worker)
{
    const struct pipeline *pipeline = worker->pipeline;
    bool reading_may_block = pipeline->jobs == 1 && !pipeline->profiler->source->total_size;
    return try_commit(worker) || try_load_kernel(worker) || try_render(worker) ||
           (reading_may_block && try_unwind(worker)) || try_read(worker) || try_unwind(worker);
}

static void work(void *context, size_t job)
{
    struct pipeline *pipeline = context;
    pthread_mutex_lock(&pipeline->lock);
    while (!pipeline->failure.status &&
           !(pipeline->has_stopped_reading && pipeline->committed == pipeline->read)) {
        if (!try_any_task(&pipeline->workers[job]))
            pthread_cond_wait(&pipeline->changed, &pipeline->lock);
    }
    pthread_mutex_unlock(&pipeline->lock);
}

struct pipeline *us_pipeline_new(struct profiler *profiler)
{
    size_t jobs = profiler->options.jobs;
    struct pipeline *pipeline = calloc(1, sizeof *pipeline + jobs * sizeof(struct worker));
    if (!pipeline)
        return NULL;
    pipeline->profiler = profiler;
    pipeline->jobs = jobs;
    pthread_mutex_init(&pipeline->lock, NULL);
    pthread_cond_init(&pipeline->changed, NULL);
    for (size_t i = 0; i < jobs; i++) {
        pipeline->workers[i].pipeline = pipeline;
        pipeline->workers[i].unwinder.profiler = profiler;
    }
    return pipeline;
}

bool us_pipeline_run(struct pipeline *pipeline, const struct sink *sink,
                     struct feeding_limit *limit, unspool_error *error)
{
    pipeline->sink = sink;
    pipeline->limit = *limit;
    pipeline->has_stopped_reading = false;
    us_run_jobs((size_t)MIN(pipeline->jobs, limit->batches), work, pipeline);
    *limit = pipeline->limit;
    for (size_t i = 0; i < pipeline->jobs; i++)
        us_unwinder_report(&pipeline->workers[i].unwinder, &pipeline->profiler->summary);
    return !pipeline->failure.status ||
           us_fail(error, pipeline->failure.status, "%s", pipeline->failure.message);
}

void us_pipeline_clear_caches(struct pipeline *pipeline)
{
    for (size_t i = 0; pipeline && i < pipeline->jobs; i++)
        us_unwinder_clear_caches(&pipeline->workers[i].unwinder);
}

void us_pipeline_free(struct pipeline *pipeline)
{
    if (!pipeline)
        return;
    us_pipeline_clear_caches(pipeline);
    for (size_t i = 0; i < pipeline->jobs; i++)
        us_text_free(&pipeline->workers[i].workspace.scratch);
    for (; pipeline->committed < pipeline->read; pipeline->committed++)
        us_batch_free(slot_of(pipeline, pipeline->committed)->batch, pipeline->profiler);
    for (size_t i = 0; i < pipeline->spare.count; i++)
        us_batch_free(pipeline->spare.items[i], pipeline->profiler);
    free(pipeline->spare.items);
    for (size_t i = 0; i < COUNT_OF(pipeline->outputs); i++)
        us_text_free(&pipeline->outputs[i]);
    pthread_cond_destroy(&pipeline->changed);
    pthread_mutex_destroy(&pipeline->lock);
    free(pipeline);
}
