/* Where the boxes of a flame graph go. There is one for each stack of names that is wide enough. */
#ifndef UNSPOOL_EXPORT_FLAME_LAYOUT_H
#define UNSPOOL_EXPORT_FLAME_LAYOUT_H

#include "profile/model.h"

enum {
    MOST_FLAME_ROWS = 200,
};

struct flame_box {
    const char *name;
    enum category category;
    uint32_t row; /* 0 for a root. */
    uint64_t start, width;
    uint64_t weights[STATE_COUNT]; /* By state. In a difference, of the new profile. */
    uint64_t old_weight;
};

struct flame_layout {
    struct flame_box all; /* What lies under the roots. */
    VEC(struct flame_box) boxes;
    uint32_t row_count;
    uint64_t least_width; /* Narrower boxes are left out. */
    bool omits_narrow, omits_deep;
    struct model names; /* Holds the boxes' names. */
};

/* In a difference, a stack is as wide as the larger of its weights. False if memory ran out. */
bool us_lay_out_flames(const struct model *model, struct flame_layout *layout);
void us_flame_layout_free(struct flame_layout *layout);

static inline uint64_t weight_of_box(const struct flame_box *box)
{
    return box->weights[UNSPOOL_THREAD_RUNNING] + box->weights[UNSPOOL_THREAD_RUNNABLE] +
           box->weights[UNSPOOL_THREAD_BLOCKED];
}

#endif
