/* The events of `record --wall`. docs/stored-format.md defines them, so they must not change. */
#ifndef UNSPOOL_PERF_WALL_EVENTS_H
#define UNSPOOL_PERF_WALL_EVENTS_H

#include "base/text.h"

/* Profiles show the three states as one event of this name. */
#define WALL_EVENT "wall"

#define RUNNING_EVENT WALL_EVENT ":running"
#define RUNNABLE_EVENT WALL_EVENT ":runnable"
#define BLOCKED_EVENT WALL_EVENT ":blocked"
/* Such a sample comes directly before that of the wait which it ended. */
#define WAKER_EVENT WALL_EVENT ":waker"

/*
 * A blocked span is sent when its thread next runs, so that records stay in order. Its payload says
 * how long before its record's time it ended.
 */
static inline void add_lag_payload(struct text *out, uint64_t lag)
{
    text_add_u32(out, sizeof lag + sizeof(uint32_t));
    text_add_u64(out, lag);
    text_add_u32(out, 0);
}

static inline uint64_t lag_in_payload(struct bytes payload)
{
    struct cursor cursor = cursor_over(payload);
    return cursor_u64(&cursor);
}

#endif
