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

/* What a sample of HEAP_CHANGES says, after a 64-bit address. Stored files hold these numbers. */
enum heap_change {
    HEAP_FREED,
    HEAP_BEGAN, /* A new program or process has this pid, so the blocks that it had are freed. */
    HEAP_ENDED, /* The process has exited, without freeing the blocks that it had. */
};

/* The payload of an allocation's sample, in a log. */
struct logged_allocation {
    uint64_t address, count;
};

/* A recording's own, or NULL for those that it lacks. */
struct heap_events {
    const struct event *of[HEAP_EVENT_COUNT];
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

static inline struct heap_events find_heap_events(const struct events *events)
{
    struct heap_events found = {0};
    for (size_t i = events->list.count; i--;) {
        enum heap_event kind = heap_event_of(events->list.items[i]);
        if (kind != NOT_A_HEAP_EVENT)
            found.of[kind] = events->list.items[i];
    }
    return found;
}

static inline bool is_logged_allocation(const struct heap_events *events, const struct event *event,
                                        struct bytes payload)
{
    return event == events->of[HEAP_ALLOC_BYTES] &&
           payload.size >= sizeof(struct logged_allocation);
}

static inline struct logged_allocation read_logged_allocation(struct bytes payload)
{
    struct cursor cursor = cursor_over(payload);
    struct logged_allocation logged;
    cursor_copy(&cursor, &logged, sizeof logged);
    return logged;
}

#endif
