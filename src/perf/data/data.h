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
    struct output output;
};

/* Uses up the source. */
bool us_write_data(const struct data_request *request, unspool_error *error);

/* The sizes and times of all the records, which the header states. */
struct data_totals {
    uint64_t size, unpacked_size;
    uint64_t first_time, last_time;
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

/* A sink's `render`. It adds the times of the batch's first and last samples, then its records. */
void us_render_records(void *context, const struct batch *batch, struct workspace *workspace,
                       struct text *out);

/* ---- header.c: all that comes before the records, and all that comes after ---- */

void us_frame_records(const struct data_request *request, const struct data_totals *totals,
                      struct text *before, struct text *after);

/* ---- cache.c ---- */

/* Returns false if memory ran out. */
bool us_cache_binaries(const struct data_request *request);

#endif
