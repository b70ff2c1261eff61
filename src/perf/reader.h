/* What happened during a recording, in time order: samples, and changes to threads and memory. */
#ifndef UNSPOOL_PERF_READER_H
#define UNSPOOL_PERF_READER_H

#include "perf/deferred.h"
#include "perf/input.h"
#include "perf/pieces.h"
#include "profile/processes.h"

enum item_kind {
    ITEM_SAMPLE,
    ITEM_MAPPING,
    ITEM_NAME,
    ITEM_FORK,
    ITEM_EXIT,
    ITEM_OTHER,    /* A switch, a loss or a throttling, which changes nothing. */
    ITEM_BUILD_ID, /* The header has learnt the build id of `mapping.path`. */
};

struct thread_change {
    struct thread_id id, parent;
    struct bytes name;
    bool is_exec;
    bool is_synthetic; /* The recorder made it up, for a thread that was already running. */
};

struct perf_item {
    enum item_kind kind;
    uint64_t time; /* This and the record are not set for samples and build ids. */
    struct record record;
    union {
        struct raw_sample sample;
        struct mapping mapping;
        struct thread_change thread;
    };
};

struct perf_reader {
    struct perf_input input;
    struct deferrals deferrals;
    struct waiting_pieces pieces;
    struct raw_sample group; /* A sample of which some counters are still to be reported. */
    struct dict last_counts;
    struct text continuation;   /* What notes have brought for the next sample. */
    struct text language_steps; /* Likewise, but only for a sample at the time below. */
    uint64_t language_steps_time;
    uint64_t lost_records, lost_samples;
    uint64_t new_lost_records, throttle_count, unreadable_count; /* Since the last warnings. */
    uint64_t broken_continuation_count, broken_steps_count;      /* The same. */
};

/*
 * What the item points to lasts until the next call. Returns false at the end, with `input.failure`
 * set, or if a wait for a pipe was interrupted.
 */
bool us_reader_next(struct perf_reader *reader, struct perf_item *item);

/* perf 6.1 and later report each loss twice: as lost records and as lost samples. */
static inline uint64_t reader_lost_count(const struct perf_reader *reader)
{
    return MAX(reader->lost_records, reader->lost_samples) +
           reader->input.header.simpleperf.lost_samples;
}

void us_reader_warn(struct perf_reader *reader, const struct warner *warner);
void us_reader_close(struct perf_reader *reader);

#endif
