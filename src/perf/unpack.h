/* The four ways in which perf records a stack: a copy, a chain, branch records, and our labels. */
#ifndef UNSPOOL_PERF_UNPACK_H
#define UNSPOOL_PERF_UNPACK_H

#include "perf/sample.h"
#include "profile/source.h"

/* Does the work of a source's `unpack`. `machine` is the architecture of the recorded kernel. */
bool us_unpack_stack(const struct raw_sample *raw, unspool_arch machine, size_t max_frames,
                     struct batch *batch, struct capture *capture);

#endif
