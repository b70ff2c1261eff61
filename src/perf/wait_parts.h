/* Putting the parts of a long wait together again, so that its waker accounts for all of it. */
#ifndef UNSPOOL_PERF_WAIT_PARTS_H
#define UNSPOOL_PERF_WAIT_PARTS_H

#include "base/map.h"

/* A zeroed one is empty. */
struct wait_parts {
    struct map by_tid;    /* The length so far of each wait whose last part is yet to come. */
    uint64_t held_length; /* Of all parts that no last part has claimed. */
};

/*
 * Takes a blocked span, with the flags of its payload. Makes `length` that of the whole wait, or 0
 * if more is to come. Returns false if memory ran out.
 */
bool us_join_wait_part(struct wait_parts *parts, int32_t tid, uint32_t flags, uint64_t *length);

void us_wait_parts_free(struct wait_parts *parts);

#endif
