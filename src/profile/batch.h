/* A run of samples that goes through the pipeline together, with all that it needs to. */
#ifndef UNSPOOL_PROFILE_BATCH_H
#define UNSPOOL_PROFILE_BATCH_H

#include "profile/kernel.h"

struct sample {
    struct raw_sample raw;                /* Its bytes are gone once it has been unwound. */
    const struct dict_entry *thread_name; /* NULL if unknown. */
    const unspool_space *space, *kernel_space;

    size_t first_frame, frame_count;
    unspool_end end; /* UNSPOOL_END_NONE if it had no user stack to unwind. */
};

struct batch {
    uint64_t number; /* From 1. */
    VEC(struct sample) samples;
    VEC(unspool_frame) frames; /* Leaf first. Each tag is a struct place. */
    bool has_kernel_frames;
    uint64_t progress;             /* How many of the recording's bytes had been read by its end. */
    struct kernel_identity kernel; /* As far as it was known by then. */

    VEC(struct block *) blocks;
    VEC(unspool_space *) spaces;
};

/*
 * Fills an empty batch with the next samples of the wanted events. It stays empty at the end of the
 * recording. One thread at a time. Returns false on failure.
 */
bool us_batch_fill(struct batch *batch, unspool_recording *recording, const bool *wanted_events,
                   unspool_error *error);

/* Lets go of the raw records and the address spaces. */
void us_batch_release_input(struct batch *batch);

void us_batch_free(struct batch *batch);

#endif
