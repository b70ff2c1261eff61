/* One thread's spans of time, as the poller turns them into samples. */
#ifndef UNSPOOL_SAMPLER_WALL_POLLED_THREADS_H
#define UNSPOOL_SAMPLER_WALL_POLLED_THREADS_H

#include "sampler/wall/looks.h"

struct polled_thread {
    int32_t pid, tid;
    enum wall_event state; /* A thread that was there at the start counts as blocked at first. */
    uint64_t since;        /* When that state began. */
    uint64_t counted_until;
    uint64_t owed[WALL_WAKER]; /* Time of each state that no sample has been given yet. */
    bool has_switched, awaits_look;
    struct look look;
    struct stack_mapping mapping;
};

/* Where a thread's samples go. */
struct span_writer {
    struct counters *counters;
    struct text *out;
    size_t most_size;
    uint64_t dropped_count;
    uint64_t mean_tick; /* From one round of looks to the next. */
};

void us_change_state(struct span_writer *writer, struct polled_thread *thread,
                     enum wall_event state, uint64_t time);

/* Takes a whole record of the clock's, and writes it with the weights that are due. */
void us_take_clock_sample(struct span_writer *writer, struct polled_thread *thread,
                          struct bytes record, uint64_t time);

/* Writes the present span up to `time`, if it is long. With `is_last`, all that is owed too. */
void us_report_open_span(struct span_writer *writer, struct polled_thread *thread, uint64_t time,
                         bool is_last);

/* Whether the look was at the wait that the thread is in, given that it lasts until `time`. */
static inline bool has_seen_wait(const struct polled_thread *thread, uint64_t time)
{
    return thread->state == WALL_BLOCKED && thread->look.began &&
           thread->since <= thread->look.began && thread->look.ended <= time;
}

#endif
