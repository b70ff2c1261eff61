/* A recording's events, as the profiler and the public interface know them. */
#ifndef UNSPOOL_PERF_NEUTRAL_EVENTS_H
#define UNSPOOL_PERF_NEUTRAL_EVENTS_H

#include "perf/events.h"
#include "profile/sample.h"

enum event_role {
    ROLE_PLAIN,
    ROLE_SPAN,   /* A sample's period is a span of its thread's time. */
    ROLE_WAKER,  /* See wall_events.h. */
    ROLE_SWITCH, /* See switch_waits.h. */
};

struct neutral_event {
    unspool_event shown;
    unspool_weight_type weight_types[MOST_WEIGHTS];
    const struct neutral_event *leader; /* Profiles show it as this one, which is usually itself. */
    enum event_role role;
    unspool_thread_state state;
    bool has_lag;   /* In its payload. See wall_events.h. */
    bool is_wanted; /* Samples of the others are only counted. */
};

/* One for each event, by its index. All are wanted. The caller frees it. NULL if memory ran out. */
struct neutral_event *us_neutral_events(const struct events *events);

#endif
