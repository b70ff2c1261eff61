/* What the two ways of measuring waits share: bpf/waits.c, and poller.c. */
#ifndef UNSPOOL_SAMPLER_WALL_WALL_H
#define UNSPOOL_SAMPLER_WALL_WALL_H

#include "sampler/sampler.h"
#include "sampler/wall/events.h"

enum {
    /* An open wait is reported this often, for live views and in case the recorder is killed. */
    OPEN_WAIT_INTERVAL = SECOND,
};

/* ---- setup.c ---- */

/* Refuses the options that cannot go with waits, and marks the counters as measuring them. */
bool us_prepare_for_waits(struct counters *counters, const unspool_sampler_options *options,
                          unspool_error *error);

/* Adds an event for each enum wall_event. `clock` has the fields for WALL_RUNNING. */
bool us_add_wall_events(struct counters *counters, struct perf_event_attr clock,
                        unspool_error *error);

/* The present time, as records have it. */
static inline uint64_t record_time(const struct counters *counters)
{
    return monotonic_time() - counters->clock_shift;
}

/* ---- A thread's total ---- */

/* Estimates err both ways. This keeps a thread's total within the time that has elapsed. */
struct timesheet {
    uint64_t booked;
    uint64_t debts[WALL_WAKER]; /* What was held back from each state's estimates. */
};

/* `elapsed` is from the recording's start to the sample's end. Gives the weight to write. */
static inline uint64_t book_time(struct timesheet *sheet, uint64_t weight, uint64_t elapsed)
{
    weight = MIN(weight, elapsed - MIN(elapsed, sheet->booked));
    sheet->booked += weight;
    return weight;
}

/* The same, but what does not fit now is added to the state's next estimate. */
static inline uint64_t book_estimate(struct timesheet *sheet, enum wall_event state,
                                     uint64_t weight, uint64_t elapsed)
{
    sheet->debts[state] += weight;
    weight = book_time(sheet, sheet->debts[state], elapsed);
    sheet->debts[state] -= weight;
    return weight;
}

static inline uint64_t time_between(uint64_t start, uint64_t end)
{
    return end - MIN(start, end);
}

/* ---- outside_copy.c: the stack of a waiting thread, which stays asleep ---- */

/* The mapping that a thread's sp was last found in. It is zero at first. */
struct stack_mapping {
    uint64_t start, end;
    bool is_only_stack; /* If not, it may be a heap. */
};

/* A zeroed one is ready. */
struct outside_copier {
    struct map by_pid; /* Each process's mappings, as thousands of threads may need them. */
};

/* Frees the mappings that the copier remembers. It can still be used. */
void us_clear_copier(struct outside_copier *copier);

struct waiting_thread {
    int32_t pid, tid;
    uint64_t sp;
    struct stack_mapping *mapping;
};

/* Replaces `held` with held pieces. Returns false if the memory cannot be read. */
bool us_copy_stack_from_outside(const struct counters *counters, struct outside_copier *copier,
                                struct waiting_thread thread, size_t limit, struct text *held);

#endif
