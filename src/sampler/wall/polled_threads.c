/*
 * All of a thread's time goes to exactly one sample. A long wait has its own. Other time is owed
 * until a sample of its state comes, and if none does, it goes to a sample with no stack.
 */
#include "sampler/wall/polled_threads.h"

#include "perf/wall_events.h"
#include "sampler/held_pieces.h"
#include "sampler/python/watch.h"
#include "sampler/record_layout.h"

enum {
    LONG_WAIT_TICKS = 4,
    MOST_OWED_TICKS = 32,
    MOST_OWED_PERIODS = 4,
    /* A short wait's sample also takes one part in so many of the blocked time that is owed. */
    SHARE_OF_ARREARS = 4,
};

static bool admits_sample(struct span_writer *writer, enum wall_event state, uint64_t weight)
{
    if (!weight || (state == WALL_RUNNING && writer->counters->skips_running))
        return false;
    bool has_room = writer->out->size < writer->most_size;
    writer->dropped_count += !has_room;
    writer->counters->tally.samples++;
    return has_room;
}

/* With no look, the sample has no stack. */
static void add_span(struct span_writer *writer, const struct polled_thread *thread,
                     enum wall_event state, struct look *look, uint64_t weight, uint64_t time)
{
    if (!admits_sample(writer, state, weight))
        return;
    struct text *out = writer->out;
    if (look)
        add_held_pieces(&look->pieces, time, out);
    size_t start = begin_record(out, RECORD_SAMPLE, MISC_MODE_USER);
    text_add_u64(out, writer->counters->events.items[state].ids.items[0]);
    text_add_u64(out, look ? look->pc : 0);
    add_pair(out, thread->pid, thread->tid);
    text_add(out, (uint64_t[]){time, 0, weight, 0}, 4 * sizeof(uint64_t)); /* No chain. */
    if (state == WALL_BLOCKED)
        add_blocked_payload(out, (struct blocked_payload){0});
    bool is_narrow = look && (look->sp | look->pc) <= UINT32_MAX;
    text_add_u64(out, !look ? REGISTERS_NONE : is_narrow ? REGISTERS_32 : REGISTERS_64);
    if (look)
        text_add(out, (uint64_t[]){look->sp, look->pc}, 2 * sizeof(uint64_t));
    text_add_u64(out, 0); /* The stack has gone ahead, in pieces. */
    end_record(out, start);
}

static void give_up_owed(struct span_writer *writer, struct polled_thread *thread,
                         enum wall_event state, uint64_t kept, uint64_t time)
{
    add_span(writer, thread, state, NULL, time_between(kept, thread->owed[state]), time);
    thread->owed[state] = MIN(kept, thread->owed[state]);
}

/* A short wait is seen with a chance of about its length over a tick, so it stands for a tick. */
static void count_wait(struct span_writer *writer, struct polled_thread *thread, uint64_t length,
                       uint64_t time)
{
    struct look *look = has_seen_wait(thread, time) ? &thread->look : NULL;
    uint64_t *owed = &thread->owed[WALL_BLOCKED], tick = writer->mean_tick;
    if (time_between(thread->since, time) >= LONG_WAIT_TICKS * tick) {
        add_span(writer, thread, WALL_BLOCKED, look, length, time);
        return;
    }
    *owed += length;
    if (look) {
        uint64_t weight = MIN(MAX(length, tick), *owed);
        weight += (*owed - weight) / SHARE_OF_ARREARS;
        *owed -= weight;
        add_span(writer, thread, WALL_BLOCKED, look, weight, time);
    } else if (*owed > MOST_OWED_TICKS * tick) {
        give_up_owed(writer, thread, WALL_BLOCKED, 0, time);
    }
}

static void count_until(struct span_writer *writer, struct polled_thread *thread, uint64_t time)
{
    uint64_t length = time_between(thread->counted_until, time);
    thread->counted_until += length;
    if (thread->state == WALL_BLOCKED)
        count_wait(writer, thread, length, time);
    else
        thread->owed[thread->state] += length;
}

void us_change_state(struct span_writer *writer, struct polled_thread *thread,
                     enum wall_event state, uint64_t time)
{
    /* Only a running thread can leave a processor. Otherwise it ran from the start. */
    if (!thread->has_switched && state != WALL_RUNNING)
        thread->state = WALL_RUNNING;
    /* After a lost record, nothing says how the time since the last one was spent. */
    if ((state == WALL_RUNNING) == (thread->state == WALL_RUNNING))
        thread->counted_until = MAX(thread->counted_until, time);
    count_until(writer, thread, time);
    thread->has_switched = true;
    thread->state = state;
    thread->since = time;
}

static void add_copy_of_sample(struct span_writer *writer, struct polled_thread *thread,
                               enum wall_event state, struct bytes record, uint64_t weight)
{
    thread->owed[state] -= weight;
    if (!admits_sample(writer, state, weight))
        return;
    struct cursor time = cursor_at(record, TIME_IN_SAMPLE);
    us_add_python_pieces(writer->counters->python, thread->tid, cursor_u64(&time), writer->out);
    size_t start = writer->out->size;
    text_add(writer->out, record.data, record.size);
    text_patch(writer->out, start + ID_IN_SAMPLE, writer->counters->events.items[state].ids.items,
               sizeof(uint64_t));
    text_patch(writer->out, start + PERIOD_IN_SAMPLE, &weight, sizeof weight);
}

/*
 * /proc shows no registers of a preempted thread. It is preempted where it runs, so that time goes
 * to its next sample. Time far beyond the samples' periods was spent in the kernel, unsampled.
 */
void us_take_clock_sample(struct span_writer *writer, struct polled_thread *thread,
                          struct bytes record, uint64_t time)
{
    struct cursor field = cursor_at(record, PERIOD_IN_SAMPLE);
    uint64_t period = cursor_u64(&field);
    if (thread->state != WALL_RUNNING) {
        thread->counted_until = thread->has_switched ? time : thread->counted_until;
        thread->state = WALL_RUNNING;
    }
    thread->has_switched = true;
    count_until(writer, thread, time);
    if (thread->owed[WALL_RUNNING] > (1 + MOST_OWED_PERIODS) * period)
        give_up_owed(writer, thread, WALL_RUNNING, 2 * period, time);
    add_copy_of_sample(writer, thread, WALL_RUNNABLE, record, thread->owed[WALL_RUNNABLE]);
    add_copy_of_sample(writer, thread, WALL_RUNNING, record,
                       MIN(period, thread->owed[WALL_RUNNING]));
}

void us_report_open_span(struct span_writer *writer, struct polled_thread *thread, uint64_t time,
                         bool is_last)
{
    if (is_last || time_between(thread->counted_until, time) >= OPEN_WAIT_INTERVAL / 2)
        count_until(writer, thread, time);
    for (enum wall_event state = WALL_RUNNING; state < WALL_WAKER; state++) {
        if (is_last || thread->owed[state] >= OPEN_WAIT_INTERVAL / 2)
            give_up_owed(writer, thread, state, 0, time);
    }
}
