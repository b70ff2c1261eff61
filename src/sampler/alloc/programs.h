/* Telling from a program's file why its allocations would not be seen. */
#ifndef UNSPOOL_SAMPLER_ALLOC_PROGRAMS_H
#define UNSPOOL_SAMPLER_ALLOC_PROGRAMS_H

#include "base/text.h"

struct obstacle {
    const char *reason; /* As in "it is linked statically". NULL if there is none. */
    bool is_total;      /* The library would not even be loaded. */
};

/* For a script, this is about its interpreter. */
struct obstacle us_find_obstacle(const char *path);

/* Adds the path that execvp() would run. Returns false if there is none. */
bool us_find_on_path(const char *name, struct text *path);

#endif
