/* Choosing which of a recording's events a profile shows. */
#include <inttypes.h>
#include <strings.h>

#include "base/words.h"
#include "perf/heap_events.h"
#include "recording/recording.h"

/* A hybrid processor counts "cycles" once for each kind of core, as in "cpu_atom/cycles/". */
static struct bytes counter_of(const struct event *event)
{
    struct cursor name = cursor_over(bytes_of_string(event->name));
    if (strchr(event->name, '/') &&
        (string_begins_with(event->name, "cpu_") || string_begins_with(event->name, "armv")))
        cursor_until(&name, '/');
    return cursor_rest(&name);
}

/* Unless `exactly`, the name may lack the kind of core and the modifiers, such as ":u". */
static bool is_named(const struct event *event, const char *name, bool exactly)
{
    struct cursor counter = cursor_over(counter_of(event));
    struct cursor stem = cursor_over(cursor_until(&counter, '/'));
    size_t size = strlen(name);
    if (strncasecmp(event->name, name, size) == 0 &&
        (!event->name[size] || (!exactly && event->name[size] == ':')))
        return true;
    return !exactly && bytes_equal(cursor_until(&stem, ':'), bytes_of_string(name));
}

static const struct event *find_event(const struct events *events, const char *name, bool exactly)
{
    for (size_t i = 0; i < events->list.count; i++) {
        const struct event *event = events->list.items[i];
        if (name ? is_named(event, name, exactly) : !exactly || !event_is_dummy(event))
            return event;
    }
    return NULL;
}

static void add_unwanted_names(const struct perf_source *source, struct text *names)
{
    const struct events *events = &perf_source_header(source)->events;
    for (size_t i = 0; i < events->list.count; i++) {
        const struct neutral_event *event = &source->events[i];
        if (!event->is_wanted && !event_is_dummy(events->list.items[i]) && event->leader == event)
            us_text_format(names, "%s%s", names->size ? ", " : "", event->shown.name);
    }
}

static void fail_for_name(const unspool_recording *recording, const char *name,
                          unspool_error *error)
{
    struct text names = {0};
    for (size_t i = 0; i < recording->sampled_events.count; i++)
        us_text_format(&names, "%s%s", i ? ", " : "", recording->sampled_events.items[i]->name);
    us_fail(error, UNSPOOL_ERROR_ARGUMENT, "%s: it has no event '%s', only %s",
            recording->source.base.name, name, us_text_string(&names));
    us_text_free(&names);
}

const unspool_event *us_choose_event(unspool_recording *recording, const char *name,
                                     unspool_error *error)
{
    if (recording->folded)
        return us_choose_folded_event(recording, name, error);
    if (recording->intervals) {
        const unspool_event *event = us_find_interval_event(recording, name);
        if (!event)
            fail_for_name(recording, name, error);
        return event && us_recording_use(recording, error) ? event : NULL;
    }
    struct perf_source *source = &recording->source;
    const struct events *events = &perf_source_header(source)->events;
    const struct event *exact = find_event(events, name, true);
    const struct event *chosen = exact ? exact : find_event(events, name, false);
    if (!chosen) {
        fail_for_name(recording, name, error);
        return NULL;
    }
    if (lacks_heap_event(&source->heap, chosen)) {
        us_fail(error, UNSPOOL_ERROR_ARGUMENT,
                "%s: %s takes two readings of this recording, so save it to a file first",
                source->base.name, chosen->name);
        return NULL;
    }
    if (!us_recording_use(recording, error))
        return NULL;
    const struct neutral_event *leader = source->events[chosen->index].leader;
    for (size_t i = 0; i < events->list.count; i++) {
        const struct event *event = events->list.items[i];
        source->events[i].is_wanted = name && exact
                                          ? strcmp(event->name, chosen->name) == 0
                                          : source->events[i].leader == leader ||
                                                bytes_equal(counter_of(event), counter_of(chosen));
        /* Wakers belong to the waits that they ended, even if only those are named. */
        source->events[i].is_wanted |= recording->profiler.wakers &&
                                       source->events[i].role == ROLE_WAKER &&
                                       source->events[i].leader == leader;
    }
    return &leader->shown;
}

size_t us_choose_other_events(unspool_recording *recording, const unspool_event **others,
                              size_t most)
{
    struct perf_source *source = &recording->source;
    const struct events *events = &perf_source_header(source)->events;
    if (!source->heap.events.of[HEAP_ALLOC_BYTES])
        return 0;
    size_t count = 0;
    for (size_t i = 0; i < events->list.count && count < most; i++) {
        const struct event *event = events->list.items[i];
        if (!source->events[i].is_wanted && !event_is_dummy(event) &&
            !lacks_heap_event(&source->heap, event)) {
            source->events[i].is_wanted = true;
            if (source->events[i].leader == &source->events[i])
                others[count++] = &source->events[i].shown;
        }
    }
    return count;
}

/* The heap's events are views of the same allocations, so choosing among them hides nothing. */
static bool has_only_heap_events(const struct events *events)
{
    for (size_t i = 0; i < events->list.count; i++) {
        const struct event *event = events->list.items[i];
        if (heap_event_of(event) == NOT_A_HEAP_EVENT && !event_is_dummy(event))
            return false;
    }
    return true;
}

void us_warn_of_other_events(const unspool_recording *recording, const unspool_event *chosen)
{
    const struct perf_source *source = &recording->source;
    if (recording->intervals)
        us_warn_of_other_intervals(recording, chosen);
    if (!source->unwanted_count || has_only_heap_events(&perf_source_header(source)->events))
        return;
    struct text others = {0};
    add_unwanted_names(source, &others);
    us_warn(&recording->profiler.warner,
            "the profile is of %s; it leaves out %" PRIu64 " samples of %s", chosen->name,
            source->unwanted_count, us_text_string(&others));
    us_text_free(&others);
}
