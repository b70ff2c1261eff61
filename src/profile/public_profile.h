/* What lies behind an unspool_profile. call_graph.c fills in its weights. */
#ifndef UNSPOOL_PROFILE_PUBLIC_PROFILE_H
#define UNSPOOL_PROFILE_PUBLIC_PROFILE_H

#include <unspool/profile.h>

#include "base/map.h"
#include "base/vec.h"

/* A run of an array of calls. */
struct calls {
    const unspool_call *first;
    size_t count;
};

struct function {
    unspool_function shown;
    struct calls callers, callees;
    size_t
        depth; /* While the call tree is walked: how many times it is on the path from the root. */
};

struct call {
    unspool_call shown;
    size_t depth; /* As for a function. */
};

struct profile {
    unspool_profile shown;
    VEC(struct function *) functions;
    unspool_call *by_callee, *by_caller; /* Each has all the calls. */
    struct arena arena;
};

/*
 * Sorts the functions, and gives each its callers and callees from a dict whose values point to a
 * `struct call`. Returns false if memory ran out.
 */
bool us_put_profile_in_order(struct profile *profile, const struct dict *calls);

#endif
