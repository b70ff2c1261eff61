/* Comparing two models, by the names of their functions. */
#ifndef UNSPOOL_PROFILE_DIFFERENCE_DIFFERENCE_H
#define UNSPOOL_PROFILE_DIFFERENCE_DIFFERENCE_H

#include <unspool/difference.h>

#include "base/error.h"
#include "profile/model.h"

/* These are also the indexes of a difference's events. */
enum side {
    SIDE_NEW,
    SIDE_OLD,
    SIDES,
};

/* What both profiles have of one stack, or of one function. */
struct amounts {
    uint64_t weights[SIDES];
    double variances[SIDES]; /* From sampling. */
};

static inline void add_amounts(struct amounts *sum, const struct amounts *more)
{
    for (size_t side = 0; side < SIDES; side++) {
        sum->weights[side] += more->weights[side];
        sum->variances[side] += more->variances[side];
    }
}

struct compared_model {
    const struct model *model;
    /* What one sample weighs, if the model's have been added up. 0 if it has a timeline. */
    uint64_t period;
};

struct difference {
    unspool_difference shown;
    struct model model;     /* One call tree of names, with the samples of both. */
    struct amounts *stacks; /* By its nodes, without their callees. */
    VEC(unspool_change) changes;
    unspool_event event;
    unspool_weight_type weight_types[MOST_WEIGHTS];
};

/* ---- common_names.c ---- */

/*
 * Adds the functions of both models to a tree, under names that are the same in both where the code
 * is. `frames` gets, for each side, the tree's frame for each of its functions. The caller frees
 * them. Returns false if memory ran out.
 */
struct name_tree;
bool us_name_in_common(const struct compared_model *sides, struct name_tree *tree,
                       uint32_t **frames, const struct warner *warner);

/* ---- merging.c ---- */

/* Fills in the model and the stacks of a zeroed difference. Returns false if memory ran out. */
bool us_merge_sides(struct difference *difference, const struct compared_model *sides,
                    const struct warner *warner);

/* ---- changes.c ---- */

struct change_rules {
    double tolerated_percent; /* Of the old total. */
    bool allows_drift;        /* The weights depend on the machine's speed. */
};

/* Lists and judges the changes of a merged difference. Returns false if memory ran out. */
bool us_list_changes(struct difference *difference, struct change_rules rules);

#endif
