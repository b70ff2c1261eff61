/* Some tools begin each folded stack with its thread's name, and nothing in the file says so. */
#ifndef UNSPOOL_PROFILE_FOLDED_THREADS_H
#define UNSPOOL_PROFILE_FOLDED_THREADS_H

#include "profile/model.h"

/* Whether some root comes before a frame at which native stacks are known to begin. */
bool us_roots_are_threads(const struct model *model);

/* Replaces the model's threads with its roots. Returns false if memory ran out. */
bool us_take_roots_as_threads(struct model *model);

#endif
