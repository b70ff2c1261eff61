/* The options and events of a recording of elapsed time. */
#include "perf/wall_events.h"
#include "sampler/wall/wall.h"

bool us_prepare_for_waits(struct counters *counters, const unspool_sampler_options *options,
                          unspool_error *error)
{
    const uint64_t no_copies = UNSPOOL_SAMPLER_FRAME_POINTERS | UNSPOOL_SAMPLER_NO_STACKS;
    const char *obstacle = options->cpus                        ? "only some processors"
                           : counters->clock != CLOCK_MONOTONIC ? "another clock than monotonic"
                           : options->flags & no_copies         ? "no copies of stacks"
                           : options->flags & UNSPOOL_SAMPLER_USER_ONLY ? "only user code"
                                                                        : NULL;
    if (obstacle)
        return us_fail(error, UNSPOOL_ERROR_ARGUMENT, "waits cannot be recorded with %s", obstacle);
    counters->measures_waits = true;
    counters->skips_running = !(options->flags & UNSPOOL_SAMPLER_WALL);
    return true;
}

bool us_add_wall_events(struct counters *counters, struct perf_event_attr clock,
                        unspool_error *error)
{
    static const char *const names[WALL_EVENTS] = {RUNNING_EVENT, RUNNABLE_EVENT, BLOCKED_EVENT,
                                                   WAKER_EVENT};
    clock.sample_type |= SAMPLE_PERIOD;
    for (size_t i = 0; i < WALL_EVENTS; i++) {
        struct live_event event = {
            .attribute = clock, .may_drop_kernel = true, .is_made_up = i != WALL_RUNNING};
        memcpy(event.name, names[i], strlen(names[i]));
        event.attribute.sample_type |= i == WALL_BLOCKED ? SAMPLE_RAW : 0U;
        if (!us_add_event(counters, event, error))
            return false;
    }
    return true;
}
