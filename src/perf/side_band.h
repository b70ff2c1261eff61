/* What a source does with the records that are not samples, such as mappings and forks. */
#ifndef UNSPOOL_PERF_SIDE_BAND_H
#define UNSPOOL_PERF_SIDE_BAND_H

#include "perf/source.h"

/*
 * Applies the record to the profiler's processes, and adds it to the batch if the sink wants its
 * type. Returns false if memory ran out.
 */
bool us_take_side_band(struct perf_source *source, struct profiler *profiler, struct batch *batch,
                       struct perf_item *item);

#endif
