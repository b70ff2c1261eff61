/* Adding the chosen samples of intervals to one model, in which like stacks are one. */
#ifndef UNSPOOL_INTERVALS_MERGER_H
#define UNSPOOL_INTERVALS_MERGER_H

#include "intervals/interval.h"
#include "profile/filter.h"

/* To start one, zero it and set the first four fields. */
struct merger {
    struct model *model;
    const struct filter *filter;
    unspool_recording_summary *summary;
    bool skips_inlined;

    uint64_t total_weight;
    bool has_overflowed;
    struct dict binary_ids, function_ids, thread_ids, first_frames;
    struct map nodes_by_edge, samples_by_stack;
    struct text key;
    VEC(uint32_t) unmade;
};

/* Failure sets the model's `is_out_of_memory`, or `has_overflowed`. */
void us_merge_interval(struct merger *merger, const struct interval *interval);

void us_merger_free(struct merger *merger);

#endif
