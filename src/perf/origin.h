/* When and where a recording was made, which is the only check of a binary with no build id. */
#ifndef UNSPOOL_PERF_ORIGIN_H
#define UNSPOOL_PERF_ORIGIN_H

#include "perf/source.h"

/* Fills in the source's `origin`, once the rest of its base is there. */
void us_find_origin(struct perf_source *source);

/* The latest time of day, in nanoseconds since 1970, that a record's time can mean; or else 0. */
uint64_t us_time_of_day(const struct perf_source *source, uint64_t time);

#endif
