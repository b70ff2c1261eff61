/* The public unspool_profile: each function's self and total weight, callers and callees. */
#ifndef UNSPOOL_PROFILE_CALL_GRAPH_H
#define UNSPOOL_PROFILE_CALL_GRAPH_H

#include <unspool/profile.h>

#include "profile/model.h"

/* The result does not point into the model. Returns NULL on failure. */
unspool_profile *us_profile_of_model(const struct model *model, unspool_error *error);

#endif
