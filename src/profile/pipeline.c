#include "profile/pipeline.h"

#include <inttypes.h>
#include <stdlib.h>

#include "profile/stacks.h"

enum {
    MOST_BATCHES = 256, /* So many are under way only while the kernel's symbols load. */
    MOST_WAITING_FRAMES = 1 << 19,
    LABEL_BUDGET = 48 << 20,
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

struct pipeline {
    unspool_recording *recording;
    const struct sink *sink;
    size_t jobs;

    pthread_mutex_t lock; /* Guards all that follows. */
    pthread_cond_t changed;
    struct slot slots[MOST_BATCHES];
    VEC(struct batch *) spare; /* The one used last is the likeliest to be in the cache. */
    struct text outputs[2 * MOST_JOBS];
    /* How many batches have been read, taken to unwind, taken to render, and committed. */
    uint64_t read, unwinding, rendering, committed;
    size_t waiting_frames;
    bool is_reading, is_committing, has_read_all;
    enum {
        KERNEL_UNREAD,
        KERNEL_LOADING,
        KERNEL_LOADED
    } kernel_state;
    unspool_error failure;
};

struct worker {
    struct pipeline *pipeline;
    struct stacker stacker;
    struct workspace workspace;
    unspool_error error;
};

const void *us_keep_label(struct workspace *workspace, const struct place *place)
{
    const struct text *label = &workspace->scratch;
    const void *kept = label->size <= workspace->label_allowance && !label->failed
                           ? us_arena_copy(&workspace->labels, label->data, label->size)
                           : NULL;
    if (!kept)
        return label->failed ? NULL : label->data;
    workspace->label_allowance -= label->size;
    atomic_store_explicit(&((struct place *)place)->label, kept, memory_order_release);
    return kept;
}

static struct slot *slot_of(struct pipeline *pipeline, uint64_t index)
{
    return &pipeline->slots[index % MOST_BATCHES];
}

static struct text *output_of(struct pipeline *pipeline, uint64_t index)
{
    return &pipeline->outputs[index % (2 * pipeline->jobs)];
}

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

    const unspool_recording_options *options = &pipeline->recording->options;
    bool is_done =
        pipeline->sink->commit(pipeline->sink->context, text_bytes(output), &worker->error);
    if (options->progress)
        options->progress(options->progress_context, slot->batch->progress,
                          pipeline->recording->reader.input.total_size);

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
        !slot->batch->has_kernel_frames)
        return false;
    unspool_recording *recording = pipeline->recording;
    recording->kernel.identity = slot->batch->kernel;
    pipeline->kernel_state = KERNEL_LOADING;
    pthread_mutex_unlock(&pipeline->lock);

    us_kernel_load(&recording->kernel, &recording->options,
                   us_is_from_this_kernel(recording_header(recording)));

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
        (slot->batch->has_kernel_frames && pipeline->kernel_state != KERNEL_LOADED))
        return false;
    struct text *output = output_of(pipeline, pipeline->rendering++);
    pthread_mutex_unlock(&pipeline->lock);

    output->size = 0;
    pipeline->sink->render(pipeline->sink->context, slot->batch, &worker->workspace, output);

    end_task(worker, !output->failed || us_fail_memory(&worker->error));
    slot->stage = STAGE_RENDERED;
    return true;
}

/* NULL if memory ran out. There is always room to put it back among the spare ones. */
static struct batch *take_batch(struct pipeline *pipeline)
{
    if (!vec_reserve(&pipeline->spare, MOST_BATCHES - pipeline->spare.count))
        return NULL;
    struct batch *batch = pipeline->spare.count ? pipeline->spare.items[--pipeline->spare.count]
                                                : calloc(1, sizeof *batch);
    if (batch) {
        batch->number = pipeline->read + 1;
        batch->samples.count = batch->frames.count = batch->asides.count = batch->kept.size = 0;
        batch->has_kernel_frames = false;
    }
    return batch;
}

static bool try_read(struct worker *worker)
{
    struct pipeline *pipeline = worker->pipeline;
    size_t most = pipeline->kernel_state == KERNEL_LOADING ? MOST_BATCHES : 4 * pipeline->jobs;
    if (pipeline->is_reading || pipeline->has_read_all ||
        pipeline->read - pipeline->unwinding >= pipeline->jobs ||
        pipeline->read - pipeline->committed >= most ||
        pipeline->waiting_frames > MOST_WAITING_FRAMES)
        return false;
    struct batch *batch = take_batch(pipeline);
    pipeline->is_reading = true;
    pthread_mutex_unlock(&pipeline->lock);

    bool is_done = batch ? us_batch_fill(batch, pipeline->recording, &pipeline->sink->selection,
                                         &worker->error)
                         : us_fail_memory(&worker->error);

    end_task(worker, is_done);
    pipeline->is_reading = false;
    pipeline->has_read_all = !is_done || batch_is_empty(batch);
    if (!pipeline->has_read_all)
        *slot_of(pipeline, pipeline->read++) = (struct slot){STAGE_READ, batch};
    else if (batch)
        pipeline->spare.items[pipeline->spare.count++] = batch;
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

    bool is_done =
        us_stacker_unwind(&worker->stacker, slot->batch) || us_fail_memory(&worker->error);
    us_batch_release_input(slot->batch);
    slot->batch->has_kernel_frames &= !pipeline->sink->selection.wants_no_names;

    end_task(worker, is_done);
    pipeline->waiting_frames += slot->batch->frames.count;
    slot->stage = STAGE_UNWOUND;
    return true;
}

/* Reading comes before unwinding, as only one thread can do it. A live pipe may block, though. */
static bool try_any_task(struct worker *worker)
{
    const struct pipeline *pipeline = worker->pipeline;
    bool reading_may_block = pipeline->jobs == 1 && !pipeline->recording->reader.input.total_size;
    return try_commit(worker) || try_load_kernel(worker) || try_render(worker) ||
           (reading_may_block && try_unwind(worker)) || try_read(worker) || try_unwind(worker);
}

static void work(void *workers, size_t job)
{
    struct worker *worker = (struct worker *)workers + job;
    struct pipeline *pipeline = worker->pipeline;
    pthread_mutex_lock(&pipeline->lock);
    while (!pipeline->failure.status &&
           !(pipeline->has_read_all && pipeline->committed == pipeline->read)) {
        if (!try_any_task(worker))
            pthread_cond_wait(&pipeline->changed, &pipeline->lock);
    }
    pthread_mutex_unlock(&pipeline->lock);
}

static void run_workers(struct pipeline *pipeline, struct worker *workers)
{
    bool is_ready = true;
    for (size_t i = 0; i < pipeline->jobs; i++) {
        workers[i].pipeline = pipeline;
        workers[i].workspace.label_allowance = LABEL_BUDGET / pipeline->jobs;
        is_ready &= us_stacker_init(&workers[i].stacker, pipeline->recording,
                                    pipeline->sink->selection.wants_stacks);
    }
    if (!is_ready)
        us_fail_memory(&pipeline->failure);

    us_run_jobs(pipeline->jobs, work, workers);
    for (size_t i = 0; i < pipeline->jobs; i++) {
        us_stacker_finish(&workers[i].stacker);
        us_arena_free(&workers[i].workspace.labels);
        us_text_free(&workers[i].workspace.scratch);
    }
}

static void free_pipeline(struct pipeline *pipeline)
{
    for (; pipeline->committed < pipeline->read; pipeline->committed++)
        pipeline->spare.items[pipeline->spare.count++] =
            slot_of(pipeline, pipeline->committed)->batch;
    for (size_t i = 0; i < pipeline->spare.count; i++) {
        us_batch_free(pipeline->spare.items[i]);
        free(pipeline->spare.items[i]);
    }
    free(pipeline->spare.items);
    for (size_t i = 0; i < COUNT_OF(pipeline->outputs); i++)
        us_text_free(&pipeline->outputs[i]);
    pthread_cond_destroy(&pipeline->changed);
    pthread_mutex_destroy(&pipeline->lock);
}

static void warn_of_input(const unspool_recording *recording)
{
    const struct perf_reader *reader = &recording->reader;
    us_reader_warn(reader, &recording->warner);
    us_binaries_warn(&recording->binaries, &recording->warner);
    us_warn_of_absent_guests(&recording->processes.jit_logs.guests, &recording->warner);
    if (reader->lost_records)
        us_warn(&recording->warner,
                "%s: the kernel dropped %" PRIu64 " records, and mappings may be among them; "
                "record at a lower rate (-F), or with perf, a larger buffer (-m)",
                reader->input.name, reader->lost_records);
}

bool us_run_pipeline(unspool_recording *recording, const struct sink *sink, unspool_error *error)
{
    if (recording->was_written)
        return us_fail(error, UNSPOOL_ERROR_ARGUMENT,
                       "%s: a recording can be written out only once",
                       recording->reader.input.name);
    recording->was_written = true;
    struct pipeline pipeline = {
        .recording = recording,
        .sink = sink,
        .jobs = recording->options.jobs,
        .lock = PTHREAD_MUTEX_INITIALIZER,
        .changed = PTHREAD_COND_INITIALIZER,
    };
    struct worker *workers = calloc(pipeline.jobs, sizeof *workers);
    if (!workers)
        return us_fail_memory(error);
    run_workers(&pipeline, workers);
    free(workers);
    free_pipeline(&pipeline);
    if (pipeline.failure.status)
        return us_fail(error, pipeline.failure.status, "%s", pipeline.failure.message);
    warn_of_input(recording);
    return true;
}
