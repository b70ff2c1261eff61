/*
 * A language's frames, among a sample's native ones. They are first noted as steps beside the
 * native frames, which is how a stored file keeps them. Other outputs get the two merged.
 */
#ifndef UNSPOOL_PROFILE_LANGUAGE_FRAMES_H
#define UNSPOOL_PROFILE_LANGUAGE_FRAMES_H

#include "profile/language_locations.h"
#include "profile/source.h"

/* Steps go from the leaf to the root. Native frames that are left after the last are shown. */
struct language_step {
    struct language_location *location; /* One frame of a language. If it is NULL, then... */
    uint32_t native_count;              /* ...so many native frames, ... */
    uint8_t role;                       /* ...which have this enum native_role. */
    bool may_be_stale;
};

static inline const struct language_step *steps_of_sample(const struct batch *batch,
                                                          const struct sample *sample)
{
    return batch->language_steps.items + sample->first_step;
}

/* Each thread has its own. A zeroed one is ready. */
struct language_finder {
    struct runtime_stack stack;
    VEC(struct placed_frame) placed;
    VEC(unspool_frame) merged;
};

void us_language_finder_free(struct language_finder *finder);

/* Shows a batch that has just been filled to its samples' runtimes. False if memory ran out. */
bool us_teach_runtimes(struct profiler *profiler, struct batch *batch);

/*
 * Lets the sample's runtime make the walk, if it has to. Otherwise this returns false. The frames'
 * tags are then yet to be set.
 */
bool us_walk_in_runtime(struct language_finder *finder, struct sample *sample,
                        const struct capture *capture, unspool_walker *walker,
                        const unspool_snapshot *snapshot, unspool_frame *frames, size_t *count);

/* These take the sample whose frames end the batch's. They return false if memory ran out. */

bool us_find_language_steps(struct language_finder *finder, struct batch *batch,
                            struct sample *sample, const struct capture *capture);
bool us_merge_language_frames(struct language_finder *finder, struct profiler *profiler,
                              struct batch *batch, struct sample *sample);

#endif
