/* What was sampled. Each event's attribute fixes the layout of its records. */
#ifndef UNSPOOL_PERF_EVENTS_H
#define UNSPOOL_PERF_EVENTS_H

#include "base/map.h"
#include "base/vec.h"
#include "perf/format.h"

enum {
    MOST_EVENTS = 1 << 16,
    USUAL_LONGEST_CHAIN = 127, /* The default of kernel.perf_event_max_stack. */
};

struct event {
    size_t index;
    const char *name;       /* Printable. */
    struct bytes attribute; /* As recorded. */
    uint32_t type;
    uint64_t config;
    uint64_t period; /* Or the frequency. */
    uint64_t sample_type, read_format, flags, branch_sample_type;
    uint64_t register_mask;
    uint32_t stack_copy_size;
    uint32_t clock;         /* With ATTR_USE_CLOCK. */
    bool chain_has_calls;   /* A caller's address lies in its call, not after it. */
    bool is_off_cpu;        /* It is the event of `perf record --off-cpu`. */
    uint16_t longest_chain; /* The kernel cuts a chain at this many frames. */
};

struct events {
    VEC(struct event *) list;
    struct map by_id;
    struct arena arena;
};

/* These return false if memory ran out. `ids` is an array of 64-bit numbers. */
bool us_events_add(struct events *events, struct bytes attribute, struct bytes ids);
bool us_events_add_ids(struct events *events, struct event *event, struct bytes ids);
bool us_events_rename(struct events *events, struct event *event, struct bytes name);
void us_events_free(struct events *events);

/* The event that a sample belongs to, or NULL. */
const struct event *us_event_of_sample(const struct events *events, struct bytes body);

/* When the kernel wrote a record, or 0 if it does not say. */
uint64_t us_record_time(const struct events *events, const struct record *record);

/* The sample_id trailer of a side-band record: where the kernel was when it wrote the record. */
struct origin {
    const struct event *event;
    int32_t pid, tid; /* -1 if unknown. */
    uint32_t cpu;
    size_t size; /* Of the trailer. */
};

struct origin us_record_origin(const struct events *events, const struct record *record);

/* The usual name of a hardware or software counter, or NULL. */
const char *us_counter_name(uint32_t type, uint64_t config);

static inline bool event_counts_time(const struct event *event)
{
    return event->type == EVENT_TYPE_SOFTWARE && event->config <= SOFTWARE_EVENT_TASK_CLOCK;
}

/* From perf 6.16 on, such a sample has its thread, period and chain in its payload. */
static inline bool event_embeds_samples(const struct event *event)
{
    return event->is_off_cpu && (event->sample_type & SAMPLE_RAW);
}

static inline bool event_has_call_branches(const struct event *event)
{
    return (event->sample_type & SAMPLE_BRANCH_STACK) &&
           (event->branch_sample_type & BRANCH_CALL_STACK);
}

static inline bool event_copies_stack(const struct event *event)
{
    uint64_t needed = SAMPLE_REGS_USER | SAMPLE_STACK_USER;
    return (event->sample_type & needed) == needed;
}

static inline bool event_has_stacks(const struct event *event)
{
    return (event->sample_type & SAMPLE_CALLCHAIN) || event_copies_stack(event) ||
           event_has_call_branches(event) || event_embeds_samples(event);
}

/* The recorder adds such an event to follow processes. It has no samples. */
static inline bool event_is_dummy(const struct event *event)
{
    return event->type == EVENT_TYPE_SOFTWARE && event->config == SOFTWARE_EVENT_DUMMY;
}

#endif
