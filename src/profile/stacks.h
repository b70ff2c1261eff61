/* From raw samples to stacks of places. Each thread has a stacker of its own. */
#ifndef UNSPOOL_PROFILE_STACKS_H
#define UNSPOOL_PROFILE_STACKS_H

#include "profile/batch.h"

struct stacker {
    unspool_recording *recording;
    bool wants_stacks; /* Or only each sample's own address. */
    unspool_walker *walker;
    struct recent_place *recent; /* For recorded chains, which pass the walker's cache by. */
    struct arena places;
    unspool_recording_summary tally;
    bool is_out_of_memory;
};

/* These two return false if memory ran out. Free the stacker all the same. */
bool us_stacker_init(struct stacker *stacker, unspool_recording *recording, bool wants_stacks);
bool us_stacker_unwind(struct stacker *stacker, struct batch *batch);

/* Adds its tally to the recording's. The places that it made go with it. */
void us_stacker_finish(struct stacker *stacker);

#endif
