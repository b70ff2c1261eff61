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

/* A long wait is written in parts while it lasts, and only the last part can have a waker. */
enum {
    WAIT_HAS_LATER_PART = 1 << 0,
    WAIT_HAS_EARLIER_PART = 1 << 1,
};

/* A blocked span is sent when its thread next runs, so that records stay in order. */
struct blocked_payload {
    uint64_t lag; /* How long before its record's time it ended. */
    uint32_t flags;
};

static inline void add_blocked_payload(struct text *out, struct blocked_payload payload)
{
    text_add_u32(out, sizeof payload.lag + sizeof payload.flags);
    text_add_u64(out, payload.lag);
    text_add_u32(out, payload.flags);
}

static inline struct blocked_payload read_blocked_payload(struct bytes bytes)
{
    struct cursor cursor = cursor_over(bytes);
    uint64_t lag = cursor_u64(&cursor);
    return (struct blocked_payload){lag, cursor_u32(&cursor)};
}

#endif
