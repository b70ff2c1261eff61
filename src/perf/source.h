/* A perf recording as a profiler's source of samples. */
#ifndef UNSPOOL_PERF_SOURCE_H
#define UNSPOOL_PERF_SOURCE_H

#include "perf/heap.h"
#include "perf/neutral_events.h"
#include "perf/reader.h"
#include "perf/switch_waits.h"
#include "perf/wait_parts.h"
#include "profile/profiler.h"

struct perf_source {
    struct sample_source base;
    struct perf_reader reader;
    unspool_arch machine;
    struct neutral_event *events; /* By each event's index. All are wanted at first. */
    struct kernel_identity kernel;
    uint64_t sample_count, unwanted_count;
    struct switch_waits switch_waits;
    struct wait_parts wait_parts;
    uint64_t last_time;  /* Of any record so far. */
    bool is_after_waker; /* The last sample was a waker's, and the next is to be joined to it. */
    struct heap_reading heap;

    /* A sink that writes perf's own records sets these, before the first sample is read. */
    bool has_perf_sink, keeps_payloads;
    uint32_t side_band_types; /* A bit for each type of record to keep. */
};

/* A record that is not a sample, such as a mapping or a fork. */
struct side_band_record {
    size_t position; /* How many of the batch's samples come before it. */
    uint32_t type;
    uint16_t misc;
    /* The event, time and thread. The payload is the record's body, without its trailer. */
    struct raw_sample origin;
    const struct dict_entry *thread_name;
    bool passes_filter;
};

/* A batch's `source_data`: what only perf's own formats need to know. */
struct perf_batch {
    bool is_needed_by_sink;         /* If false, the samples are freed once they are walked. */
    VEC(struct raw_sample) samples; /* One for each of the batch's. */
    VEC(struct side_band_record) side_band;
    VEC(struct stack_piece) pieces;
    struct arena payloads;      /* Copies, as the blocks are released once the stacks are walked. */
    VEC(struct block *) blocks; /* Those that the samples point into. */
};

/* Points `payload` to a copy that lasts as long as the batch. Returns false if memory ran out. */
static inline bool keep_payload(struct perf_batch *records, struct bytes *payload)
{
    payload->data = us_arena_copy(&records->payloads, payload->data, payload->size);
    return payload->data != NULL;
}

/* The arguments are those of us_input_open(). On failure, close it all the same. */
bool us_perf_source_open(struct perf_source *source, const char *name, int descriptor, bool may_map,
                         unspool_error *error);
void us_perf_source_close(struct perf_source *source);

static inline const struct perf_header *perf_source_header(const struct perf_source *source)
{
    return &source->reader.input.header;
}

#endif
