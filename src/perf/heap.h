/*
 * Reading a recording of allocations. The sampler writes a log, as it cannot know what will be live
 * at the peak or the end: one sample for each allocation, and one for each free. A first reading
 * finds that out, and the second gives each allocation to every event that has it.
 */
#ifndef UNSPOOL_PERF_HEAP_H
#define UNSPOOL_PERF_HEAP_H

#include "base/text.h"
#include "perf/heap_ledger.h"
#include "perf/reader.h"

struct heap_reading {
    struct heap_events events;
    bool has_history;
    struct heap_history history;

    /* The rest is for a log. */
    bool keeps_log; /* The sink stores it as it is. */
    struct heap_fates fates;
    size_t allocation_count;
    struct raw_sample allocation;
    unsigned due_events; /* A bit for each that has yet to get `allocation`. */
};

static inline bool is_heap_log(const struct heap_reading *heap)
{
    return heap->events.of[HEAP_CHANGES] != NULL;
}

/* A log that comes through a pipe can be read only once. */
static inline bool lacks_heap_event(const struct heap_reading *heap, const struct event *event)
{
    return is_heap_log(heap) && !heap->has_history &&
           (event == heap->events.of[HEAP_LIVE_BYTES] || event == heap->events.of[HEAP_PEAK_BYTES]);
}

/* `descriptor` is the one that `input` was opened with. On failure, close it all the same. */
bool us_heap_open(struct heap_reading *heap, const struct perf_input *input, int descriptor,
                  unspool_error *error);
void us_heap_close(struct heap_reading *heap);

/* For a log, in place of us_reader_next(). */
bool us_heap_next(struct heap_reading *heap, struct perf_reader *reader, struct perf_item *item);

/* The contents of FEATURE_HEAP_HISTORY, if there is a history. */
void us_add_heap_history(const struct heap_reading *heap, struct text *out);

#endif
