/* What Android's simpleperf adds to perf's format: features from 128 on, and records of its own. */
#ifndef UNSPOOL_PERF_SIMPLEPERF_EXTRAS_H
#define UNSPOOL_PERF_SIMPLEPERF_EXTRAS_H

#include "perf/format.h"
#include "perf/simpleperf/files.h"

struct perf_header;

/* A zeroed one is what perf's own recordings have. */
struct simpleperf_extras {
    struct simpleperf_files files;
    struct bytes meta_info; /* Keys and values in turn, each ended by a NUL. */
    uint64_t lost_samples;  /* Those that simpleperf dropped itself, which no record counts. */
    struct text pieces;     /* Of a split record, so far. */
};

static inline bool is_simpleperf_feature(unsigned feature)
{
    return feature == FEATURE_SIMPLEPERF_FILES || feature == FEATURE_SIMPLEPERF_META_INFO ||
           feature == FEATURE_SIMPLEPERF_FILES_2;
}

/* These return false if memory ran out. */

/* `contents` must last as long as the header. */
bool us_simpleperf_add_feature(struct perf_header *header, unsigned feature, struct bytes contents);

/* Takes a record that comes before the first sample. One of another kind is passed over. */
bool us_simpleperf_add_record(struct perf_header *header, const struct record *record);

void us_simpleperf_free(struct simpleperf_extras *extras);

#endif
