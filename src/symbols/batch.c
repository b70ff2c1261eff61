/* Many addresses at once: in rising order, so that each table is read once and stays in cache. */
#include <stdlib.h>
#include <unspool/symbolize.h>

#include "base/arena.h"
#include "base/error.h"
#include "base/sort.h"

struct unspool_symbol_batch {
    struct arena frames;
    size_t count;
    unspool_source_info infos[];
};

struct request {
    uint64_t link_address;
    size_t index;
};

static bool answer(unspool_symbol_batch *batch, unspool_symbol_cursor *cursor,
                   const struct request *requests, unsigned want)
{
    unspool_source_frame frames[UNSPOOL_MAX_SOURCE_FRAMES];
    for (size_t i = 0; i < batch->count; i++) {
        unspool_source_info *info = &batch->infos[requests[i].index];
        if (i && requests[i].link_address == requests[i - 1].link_address) {
            *info = batch->infos[requests[i - 1].index];
            continue;
        }
        unspool_symbol_cursor_seek(cursor, requests[i].link_address, want, frames, COUNT_OF(frames),
                                   info);
        info->frames = us_arena_copy(&batch->frames, frames, info->frame_count * sizeof *frames);
        if (!info->frames)
            return false;
    }
    return true;
}

unspool_symbol_batch *unspool_symbolize_batch(unspool_symbolizer *symbolizer,
                                              const uint64_t *link_addresses, size_t count,
                                              unsigned want, unspool_error *error)
{
    unspool_symbol_batch *batch = NULL;
    if (count < (SIZE_MAX - sizeof *batch) / sizeof *batch->infos)
        batch = calloc(1, sizeof *batch + count * sizeof *batch->infos);
    struct request *requests = calloc(count + 1, sizeof *requests);
    unspool_symbol_cursor *cursor = unspool_symbol_cursor_new(symbolizer, NULL);
    bool done = batch && requests && cursor;
    if (done) {
        batch->count = count;
        for (size_t i = 0; i < count; i++)
            requests[i] = (struct request){link_addresses[i], i};
        done = us_sort_by_key(requests, count, sizeof *requests) &&
               answer(batch, cursor, requests, want);
    }
    unspool_symbol_cursor_free(cursor);
    free(requests);
    if (done)
        return batch;
    unspool_symbol_batch_free(batch);
    us_fail_memory(error);
    return NULL;
}

const unspool_source_info *unspool_symbol_batch_at(const unspool_symbol_batch *batch, size_t index)
{
    return index < batch->count ? &batch->infos[index] : NULL;
}

void unspool_symbol_batch_free(unspool_symbol_batch *batch)
{
    if (batch)
        us_arena_free(&batch->frames);
    free(batch);
}
