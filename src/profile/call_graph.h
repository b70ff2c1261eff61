/* The public unspool_profile: each function's self and total weight, callers and callees. */
#ifndef UNSPOOL_PROFILE_CALL_GRAPH_H
#define UNSPOOL_PROFILE_CALL_GRAPH_H

#include <unspool/profile.h>

#include "profile/model.h"

/* The results do not point into the model. These return NULL on failure. */
unspool_profile *us_profile_of_model(const struct model *model, unspool_error *error);
/* `keys` are UNSPOOL_GROUP_BY_FUNCTION and the like. */
unspool_profile *us_groups_of_model(const struct model *model, uint64_t keys, unspool_error *error);

#endif
