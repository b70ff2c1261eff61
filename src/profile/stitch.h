/*
 * Stitching continues a cut stack with the frames of its thread's other samples. A first reading
 * learns which frame calls which, where a frame is known by its address and its sp.
 */
#ifndef UNSPOOL_PROFILE_STITCH_H
#define UNSPOOL_PROFILE_STITCH_H

#include "profile/profiler.h"

/* Uses up the profiler's source. Returns NULL on failure. */
struct caller_links *us_learn_caller_links(struct profiler *profiler, unspool_error *error);
void us_caller_links_free(struct caller_links *links);

/* Where a cut stack meets the frames of other samples. */
struct joint {
    const struct caller_link *link; /* Of the last frame that is kept. */
    size_t kept_count;
    size_t joined_count; /* 0 unless all samples agree on every caller up to the root. */
};

/* `frames` are the user's, leaf first. Thread-safe. */
struct joint us_find_joint(const struct caller_links *links, int32_t tid,
                           const unspool_frame *frames, size_t count, size_t max_frames);

/* Writes the joint's `joined_count` frames, with no tags. */
void us_copy_joined_frames(const struct joint *joint, unspool_frame *frames);

#endif
