/* perf.data with finished call chains. docs/stored-format.md describes it. */
#ifndef UNSPOOL_PERF_DATA_DATA_H
#define UNSPOOL_PERF_DATA_DATA_H

#include "export/output.h"
#include "perf/source.h"
#include "perf/writing.h"

struct data_request {
    struct perf_source *source;
    struct profiler *profiler; /* The profiler that the source feeds. */
    bool is_compressed;
    bool caches_binaries, keeps_binaries; /* As the public flags of these names say. */
};

/* ---- file.c. Each of these uses up the source. ---- */

/* A live source's file is readable after every batch, and also after a failure. */
bool us_store_in_place(const struct data_request *request, unspool_write_at_fn *write_at,
                       void *context, unspool_error *error);

/* For an output that cannot seek: copies a temporary file to it at the end. */
bool us_store_in_order(const struct data_request *request, struct output output,
                       unspool_error *error);

/* What the features say of all the records. It is all 0 at the start. */
struct data_totals {
    uint64_t size, unpacked_size;
    uint64_t first_time, last_time;
    struct bytes jit_logs; /* From us_make_name_feature(). */
};

enum {
    LARGEST_RECORD = UINT16_MAX & ~7,
    LARGEST_PACKED_BATCH = 256 << 10, /* perf unpacks a record into a buffer of a stated size. */
    PACKING_LEVEL = 1,
};

/* The fields of an event's samples in our file. */
static inline uint64_t stored_fields(const struct event *event)
{
    return SAMPLE_IDENTIFIER | SAMPLE_IP | SAMPLE_TID | SAMPLE_TIME | SAMPLE_PERIOD |
           (event->sample_type & SAMPLE_CPU) |
           (event_has_stacks(event) ? SAMPLE_CALLCHAIN | SAMPLE_RAW
                                    : event->sample_type & SAMPLE_RAW);
}

/* ---- records.c ---- */

/* Makes a source keep all that us_render_records() needs. */
static inline void keep_all_records(struct perf_source *source)
{
    source->has_perf_sink = source->keeps_payloads = true;
    source->side_band_types = UINT32_MAX;
    /* A log of the heap is stored as it is only while its events cannot be worked out. */
    if (is_heap_log(&source->heap)) {
        bool *is_wanted = &source->events[source->heap.events.of[HEAP_CHANGES]->index].is_wanted;
        source->heap.keeps_log = *is_wanted = *is_wanted && !source->heap.has_history;
    }
}

/* A sink's `render`. It adds the times of the batch's first and last samples, then its records. */
void us_render_records(void *context, const struct batch *batch, struct workspace *workspace,
                       struct text *out);

/* ---- header.c: all that comes before the records, and all that comes after ---- */

struct data_layout {
    uint64_t records_offset, records_size;
    uint64_t early_features_offset;   /* 0 in a finished file. */
    uint64_t features[FEATURE_WORDS]; /* A bit for each that is present. */
};

void us_add_file_header(const struct data_request *request, const struct data_layout *layout,
                        struct text *out);

/* The ids and attributes, which directly follow the header. */
void us_add_events(const struct data_request *request, struct text *out);

/*
 * Adds the table of features, which will lie at `offset`, and then their contents. Sets a bit in
 * `present` for each. Returns the size of the table.
 */
size_t us_add_features(const struct data_request *request, const struct data_totals *totals,
                       uint64_t offset, uint64_t present[FEATURE_WORDS], struct text *out);

/* ---- cache.c ---- */

/* Returns false if memory ran out. */
bool us_cache_binaries(const struct data_request *request);

#endif
