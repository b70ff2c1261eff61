/* Making a batch hold all that a sample's walk needs, once the reader has moved on. */
#ifndef UNSPOOL_PERF_KEEPING_H
#define UNSPOOL_PERF_KEEPING_H

#include "perf/source.h"

/*
 * For the batch's last sample: keeps its record, and the pieces and notes that came before it.
 * Returns false if memory ran out.
 */
bool us_keep_raw_sample(struct perf_source *source, struct profiler *profiler, struct batch *batch,
                        struct raw_sample *raw);

#endif
