/* One model out of several of the same event, such as those of the last few seconds. */
#ifndef UNSPOOL_PROFILE_MODEL_SUM_H
#define UNSPOOL_PROFILE_MODEL_SUM_H

#include "profile/model.h"

/*
 * Makes `sum` hold the samples of all the parts, in their order. Parts share their functions and
 * threads in it, but not their frames and nodes. If memory runs out, `sum` says so.
 */
void us_sum_models(struct model *sum, const struct model *earlier, size_t earlier_count,
                   const struct model *last);

#endif
