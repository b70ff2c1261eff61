#include "perf/wait_parts.h"

#include <stdlib.h>

#include "perf/wall_events.h"

bool us_join_wait_part(struct wait_parts *parts, int32_t tid, uint32_t flags, uint64_t *length)
{
    uint64_t *held = us_map_remove(&parts->by_tid, (uint32_t)tid);
    if (held && (flags & WAIT_HAS_EARLIER_PART)) {
        *length += *held;
        parts->held_length -= *held;
    }
    free(held);
    if (!(flags & WAIT_HAS_LATER_PART))
        return true;
    if (!(held = malloc(sizeof *held)) || !us_map_put(&parts->by_tid, (uint32_t)tid, held)) {
        free(held);
        return false;
    }
    *held = *length;
    parts->held_length += *length;
    *length = 0;
    return true;
}

void us_wait_parts_free(struct wait_parts *parts)
{
    for (size_t i = 0; i < parts->by_tid.capacity; i++)
        free(parts->by_tid.slots[i].value);
    us_map_free(&parts->by_tid);
}
