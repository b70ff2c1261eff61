/* Showing who ended each wait: the waker's stack goes on from the leaf of the wait's own. */
#ifndef UNSPOOL_PROFILE_WAKERS_H
#define UNSPOOL_PROFILE_WAKERS_H

#include "profile/batch.h"

/* The made-up binary of frames such as "[woken by NAME]". */
#define WAKERS_BINARY "[wakers]"

/*
 * Merges each waker's sample into the next one, once both are walked. The samples then no longer
 * line up with the batch's `source_data`. Returns false if memory ran out.
 */
bool us_join_wakers(struct profiler *profiler, struct batch *batch);

#endif
