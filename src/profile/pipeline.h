/*
 * Takes samples through their stages, a batch at a time:
 *
 *     read (in order)  ->  unwind (in parallel)  ->  render (in parallel)  ->  commit (in order)
 *
 * Every thread does whichever stage is ready, so the result is the same for any number of them.
 */
#ifndef UNSPOOL_PROFILE_PIPELINE_H
#define UNSPOOL_PROFILE_PIPELINE_H

#include "profile/profiler.h"

/* How much may still be read. */
struct feeding_limit {
    uint64_t samples, batches;
};

/* NULL if memory ran out. */
struct pipeline *us_pipeline_new(struct profiler *profiler);

/*
 * Reads until the source ends, the limit is used up or the profiler must pause, and returns once
 * all that it read is committed. After a failure the pipeline can only be freed.
 */
bool us_pipeline_run(struct pipeline *pipeline, const struct sink *sink,
                     struct feeding_limit *limit, unspool_error *error);

/* Both accept NULL. The first makes the threads forget every location and rule. */
void us_pipeline_clear_caches(struct pipeline *pipeline);
void us_pipeline_free(struct pipeline *pipeline);

#endif
