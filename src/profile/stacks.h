/* From what a source captured to each sample's frames, with their locations. */
#ifndef UNSPOOL_PROFILE_STACKS_H
#define UNSPOOL_PROFILE_STACKS_H

#include "profile/language_frames.h"
#include "profile/profiler.h"

/* Each thread has its own. A zeroed one is ready, once it is given its profiler. */
struct unwinder {
    struct profiler *profiler;
    unspool_walker *walker;
    struct piece_reader piece_reader;
    struct recent_location *recent; /* A cache for frames that need no walk. */
    struct skid_cache *skid_cache;  /* NULL before the first precise sample. */
    size_t reach; /* How many bytes of their stacks the last walks went through. */
    struct language_finder languages;
    unspool_recording_summary counts;
    bool is_out_of_memory;
};

/* Returns false if memory ran out. */
bool us_unwind_batch(struct unwinder *unwinder, struct batch *batch, const struct sink *sink);

/* Moves the unwinder's counts into a summary. */
void us_unwinder_report(struct unwinder *unwinder, unspool_recording_summary *summary);

/* Frees all that the unwinder holds. It can still be used. */
void us_unwinder_clear_caches(struct unwinder *unwinder);

#endif
