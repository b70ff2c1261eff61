/* Many addresses at once: in rising order, so that each table is read once and stays in cache. */
#include <stdlib.h>

#include "base/jobs.h"
#include "base/sort.h"
#include "symbols/symbolizer.h"

enum {
    LEAST_FOR_A_THREAD = 64,
    RUNS_FOR_EACH_THREAD = 16,
};

struct unspool_symbol_batch {
    struct arena frames[MOST_JOBS];
    size_t count;
    unspool_source_info infos[];
};

struct request {
    uint64_t link_address;
    size_t index;
};

struct work {
    unspool_symbol_batch *batch;
    unspool_symbolizer *symbolizer;
    const struct request *requests;
    unsigned want;
    size_t jobs, run_size;
    atomic_size_t runs_taken;
    atomic_bool is_out_of_memory;
};

static bool answer(struct work *work, size_t first, size_t end, struct arena *arena)
{
    const struct request *requests = work->requests;
    struct unspool_symbol_cursor cursor = {.symbolizer = work->symbolizer};
    unspool_source_frame frames[UNSPOOL_MAX_SOURCE_FRAMES];
    for (size_t i = first; i < end; i++) {
        unspool_source_info *info = &work->batch->infos[requests[i].index];
        if (i > first && requests[i].link_address == requests[i - 1].link_address) {
            *info = work->batch->infos[requests[i - 1].index];
            continue;
        }
        unspool_symbol_cursor_seek(&cursor, requests[i].link_address, work->want, frames,
                                   COUNT_OF(frames), info);
        info->frames = us_arena_copy(arena, frames, info->frame_count * sizeof *frames);
        if (!info->frames)
            return false;
    }
    return true;
}

static void answer_runs(void *context, size_t job)
{
    struct work *work = context;
    size_t count = work->batch->count, runs = work->jobs * RUNS_FOR_EACH_THREAD;
    struct arena arena = {0};
    if (job)
        us_symbolizer_read_ahead(work->symbolizer, work->want);
    for (size_t taken; (taken = atomic_fetch_add(&work->runs_taken, 1)) < runs;) {
        /* Runs that are taken together lie far apart, so their threads need different units. */
        size_t first =
            (taken % work->jobs * RUNS_FOR_EACH_THREAD + taken / work->jobs) * work->run_size;
        if (!answer(work, first, MIN(first + work->run_size, count), &arena))
            work->is_out_of_memory = true;
    }
    work->batch->frames[job] = arena;
}

unspool_symbol_batch *unspool_symbolize_batch(unspool_symbolizer *symbolizer,
                                              const uint64_t *link_addresses, size_t count,
                                              unsigned want, unspool_error *error)
{
    struct work work = {.symbolizer = symbolizer, .want = want};
    if (count < (SIZE_MAX - sizeof *work.batch) / sizeof *work.batch->infos)
        work.batch = calloc(1, sizeof *work.batch + count * sizeof *work.batch->infos);
    struct request *requests = work.batch ? calloc(count + 1, sizeof *requests) : NULL;
    for (size_t i = 0; requests && i < count; i++)
        requests[i] = (struct request){link_addresses[i], i};
    bool is_sorted = requests && us_sort_by_key(requests, count, sizeof *requests);
    if (is_sorted && count) {
        work.batch->count = count;
        work.requests = requests;
        work.jobs = MIN(symbolizer->jobs, count / LEAST_FOR_A_THREAD + 1);
        work.run_size = count / (work.jobs * RUNS_FOR_EACH_THREAD) + 1;
        us_run_jobs(work.jobs, answer_runs, &work);
    }
    free(requests);
    if (is_sorted && !work.is_out_of_memory)
        return work.batch;
    unspool_symbol_batch_free(work.batch);
    us_fail_memory(error);
    return NULL;
}

const unspool_source_info *unspool_symbol_batch_at(const unspool_symbol_batch *batch, size_t index)
{
    return index < batch->count ? &batch->infos[index] : NULL;
}

void unspool_symbol_batch_free(unspool_symbol_batch *batch)
{
    for (size_t i = 0; batch && i < MOST_JOBS; i++)
        us_arena_free(&batch->frames[i]);
    free(batch);
}
