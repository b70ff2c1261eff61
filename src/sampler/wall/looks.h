/* Looking at a blocked thread through /proc: its sp and pc, and a copy of its stack. */
#ifndef UNSPOOL_SAMPLER_WALL_LOOKS_H
#define UNSPOOL_SAMPLER_WALL_LOOKS_H

#include "sampler/wall/wall.h"

/* What a look at a blocked thread found. */
struct look {
    uint64_t began, ended; /* 0 if there is none. */
    uint64_t sp, pc;
    struct text pieces;
};

enum sighting {
    SIGHTING_NONE, /* The thread runs. */
    SIGHTING_BLOCKED,
    SIGHTING_REFUSED, /* We may not trace it. */
    SIGHTING_GONE,    /* It has exited, though it may still be a zombie. */
};

/* Replaces `look`. The sp of `thread` is not used. A lack of memory marks the pieces as failed. */
enum sighting us_look_at(const struct counters *counters, struct outside_copier *copier,
                         struct waiting_thread thread, size_t copy_limit, struct look *look);

#endif
