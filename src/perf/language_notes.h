/*
 * A stored sample's chain has only its native frames, as perf expects. A note just before it says
 * where a language's frames stand among them. docs/stored-format.md defines the layout, for good.
 */
#ifndef UNSPOOL_PERF_LANGUAGE_NOTES_H
#define UNSPOOL_PERF_LANGUAGE_NOTES_H

#include "profile/language_frames.h"

/* The sample must have steps. `scratch` is overwritten. */
void us_add_language_notes(const struct batch *batch, const struct sample *sample, uint64_t time,
                           struct text *scratch, struct text *out);

enum steps_status {
    STEPS_READ,
    STEPS_DAMAGED, /* The sample is left with its native frames. */
    STEPS_LACK_MEMORY,
};

/* Gives the batch's last sample the steps that were gathered from its notes. */
enum steps_status us_read_language_steps(struct profiler *profiler, struct batch *batch,
                                         struct bytes steps);

#endif
