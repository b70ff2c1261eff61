#include "perf/neutral_events.h"

#include <stdlib.h>

#include "perf/heap_events.h"
#include "perf/wall_events.h"
#include "profile/heap_level.h"

static const char *unit_of(const struct event *event, enum event_role role)
{
    if (event_counts_bytes(event))
        return UNIT_BYTES;
    return event_counts_time(event) || role != ROLE_PLAIN ? UNIT_NANOSECONDS : UNIT_COUNT;
}

static bool records_switches(const struct events *events)
{
    for (size_t i = 0; i < events->list.count; i++) {
        if (events->list.items[i]->flags & ATTR_CONTEXT_SWITCH)
            return true;
    }
    return false;
}

/* Returns false if it is not one of them. */
static bool describe_wall_event(const char *name, struct neutral_event *neutral)
{
    static const struct {
        const char *name;
        enum event_role role;
        unspool_thread_state state;
    } known[] = {
        {RUNNING_EVENT, ROLE_SPAN, UNSPOOL_THREAD_RUNNING},
        {RUNNABLE_EVENT, ROLE_SPAN, UNSPOOL_THREAD_RUNNABLE},
        {BLOCKED_EVENT, ROLE_SPAN, UNSPOOL_THREAD_BLOCKED},
        {WAKER_EVENT, ROLE_WAKER, UNSPOOL_THREAD_BLOCKED},
    };
    for (size_t i = 0; i < COUNT_OF(known); i++) {
        if (strcmp(name, known[i].name) == 0) {
            neutral->role = known[i].role;
            neutral->state = known[i].state;
            neutral->has_lag = strcmp(name, BLOCKED_EVENT) == 0;
            return true;
        }
    }
    return false;
}

struct neutral_event *us_neutral_events(const struct events *events)
{
    struct neutral_event *all = calloc(events->list.count, sizeof *all), *wall = NULL;
    bool has_switches = records_switches(events);
    for (size_t i = 0; all && i < events->list.count; i++) {
        const struct event *event = events->list.items[i];
        struct neutral_event *neutral = &all[i];
        *neutral = (struct neutral_event){.leader = neutral, .is_wanted = true};
        const char *name = event->name;
        if (describe_wall_event(name, neutral)) {
            neutral->leader = wall = wall ? wall : neutral;
            name = WALL_EVENT;
        } else if (event->is_off_cpu) {
            neutral->role = ROLE_SPAN;
            neutral->state = UNSPOOL_THREAD_BLOCKED;
        } else if (has_switches && strcmp(name, "sched:sched_switch") == 0) {
            neutral->role = ROLE_SWITCH;
        }
        neutral->shown = (unspool_event){name, neutral->weight_types, MOST_WEIGHTS};
        neutral->weight_types[WEIGHT_OWN] =
            (unspool_weight_type){name, unit_of(event, neutral->role)};
        neutral->weight_types[WEIGHT_COUNT] = (unspool_weight_type){"samples", UNIT_COUNT};
    }
    return all;
}
