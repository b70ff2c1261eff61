/* A sample, in the one form that all sources give and all outputs take. */
#ifndef UNSPOOL_PROFILE_SAMPLE_H
#define UNSPOOL_PROFILE_SAMPLE_H

#include <unspool/samples.h>

#include "base/map.h"

#define UNIT_NANOSECONDS "nanoseconds"
#define UNIT_COUNT "count"

/* The indexes of the weights that every event has. */
enum {
    WEIGHT_OWN,
    WEIGHT_COUNT,
    MOST_WEIGHTS,
};

struct sample {
    /* The source fills in these. */
    uint64_t time;
    uint64_t weights[MOST_WEIGHTS];
    const unspool_event *event;
    int32_t pid, tid, cpu; /* -1 if unknown. */
    unspool_thread_state state;
    uint64_t pc;
    struct bytes walk_input; /* The registers and stack bytes, to prefetch. Freed after the walk. */

    /* The profiler adds these, as they were at the sample's time. */
    const struct dict_entry *thread_name;      /* NULL if unknown. */
    const unspool_space *space, *kernel_space; /* Freed after the walk. */

    /* The walk adds these. The frames are in the sample's batch. */
    size_t first_frame, frame_count, kernel_frame_count;
    unspool_end end;    /* UNSPOOL_END_NONE if it had no user stack to unwind. */
    bool was_copy_full; /* The copy of the stack stopped for want of room, not at an absent page. */
};

#endif
