/* The events of a recording of allocations. docs/stored-format.md describes them. */
#ifndef UNSPOOL_PERF_HEAP_EVENTS_H
#define UNSPOOL_PERF_HEAP_EVENTS_H

#include "perf/events.h"

enum heap_event {
    HEAP_ALLOC_BYTES,
    HEAP_ALLOC_COUNT,
    HEAP_LIVE_BYTES,
    HEAP_PEAK_BYTES,
    HEAP_CHANGES, /* A dummy event, whose samples say what is freed. */
    HEAP_EVENT_COUNT,
    NOT_A_HEAP_EVENT = HEAP_EVENT_COUNT,
};

static inline const char *heap_event_name(enum heap_event event)
{
    static const char *const names[] = {"alloc-bytes", "alloc-count", "live-bytes", "peak-bytes",
                                        "heap-changes"};
    return names[event];
}

static inline enum heap_event heap_event_of(const struct event *event)
{
    enum heap_event kind = HEAP_ALLOC_BYTES;
    while (kind < HEAP_EVENT_COUNT && strcmp(event->name, heap_event_name(kind)) != 0)
        kind++;
    return kind;
}

static inline bool event_counts_bytes(const struct event *event)
{
    enum heap_event kind = heap_event_of(event);
    return kind == HEAP_ALLOC_BYTES || kind == HEAP_LIVE_BYTES || kind == HEAP_PEAK_BYTES;
}

#endif
