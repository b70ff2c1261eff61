/* Freeing what a profiler no longer needs, or can read again. */
#ifndef UNSPOOL_PROFILE_EVICTION_H
#define UNSPOOL_PROFILE_EVICTION_H

#include "profile/profiler.h"

/*
 * Frees what dead processes left, and then the least recently used binaries, until the profiler's
 * size is at most `goal`. A binary that is still mapped only loses its rules and names, and keeps
 * even those if its process is being sampled. With `may_forget` false, no binary leaves the list.
 *
 * The pipeline must be idle, with its caches cleared. Returns false if memory ran out.
 */
bool us_evict(struct profiler *profiler, size_t goal, bool may_forget);

#endif
