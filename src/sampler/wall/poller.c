#include "sampler/wall/poller.h"

#include <stdlib.h>
#include <sys/prctl.h>

#include "base/sort.h"
#include "sampler/python/watch.h"
#include "sampler/record_layout.h"
#include "sampler/wall/polled_threads.h"

enum {
    USUAL_TICK = MILLISECOND,
    REST_PER_WORK = 10, /* Ticks come less often if looks take more than this share of the time. */
    LARGEST_COPY = 8 << 20,
    ROOM_FOR_STEP = 256, /* More than a switch, birth, exit or exec needs in a ring. */
};

/* A record that bears on a thread's state. */
struct step {
    uint64_t time;
    size_t offset; /* In `records`. */
    int32_t pid, tid;
};

struct poller {
    struct span_writer writer;
    struct outside_copier copier;
    size_t copy_limit;
    struct map threads; /* By tid. */
    VEC(int32_t) tids_to_look_at;
    struct text records, late_records;
    VEC(struct step) steps;
    uint64_t start_time; /* 0 before the first tick that counts. */
    uint64_t last_tick, next_tick, next_report, next_restart;
    bool may_have_lost_steps, was_refused, has_finished;
};

struct poller *us_poller_new(struct counters *counters, const unspool_sampler_options *options,
                             unspool_error *error)
{
    if (!follows_tasks(counters) || counters->has_foreign_proc) {
        us_fail(error, UNSPOOL_ERROR_UNSUPPORTED,
                "the waits of %s can be recorded only through BPF",
                counters->scope == SCOPE_CGROUP    ? "a cgroup"
                : counters->scope == SCOPE_MACHINE ? "a whole machine"
                                                   : "a pid namespace that has no /proc");
        return NULL;
    }
    struct poller *poller = calloc(1, sizeof *poller);
    if (!poller) {
        us_fail_memory(error);
        return NULL;
    }
    poller->writer = (struct span_writer){counters, .mean_tick = USUAL_TICK};
    poller->copy_limit = options->stack_copy_size ? options->stack_copy_size : LARGEST_COPY;
    counters->events.items[WALL_RUNNING].attribute.context_switch = true;
    /* These two are all the registers that /proc shows. */
    counters->events.items[WALL_BLOCKED].attribute.sample_regs_user =
        UINT64_C(1) << SP_REGISTER | UINT64_C(1) << PC_REGISTER;
    return poller;
}

/* ---- Threads ---- */

static void free_thread(struct polled_thread *thread)
{
    if (thread)
        us_text_free(&thread->look.pieces);
    free(thread);
}

static void plan_look(struct poller *poller, struct polled_thread *thread)
{
    if (!thread->awaits_look && !vec_push(&poller->tids_to_look_at, thread->tid))
        poller->writer.out->failed = true;
    thread->awaits_look = true;
}

/* A thread that is not known yet has been blocked since `since`. NULL if memory ran out. */
static struct polled_thread *thread_of(struct poller *poller, int32_t pid, int32_t tid,
                                       uint64_t since)
{
    struct polled_thread *thread = us_map_get(&poller->threads, (uint32_t)tid);
    if (thread)
        return thread;
    if (!(thread = malloc(sizeof *thread)) ||
        !us_map_put(&poller->threads, (uint32_t)tid, thread)) {
        poller->writer.out->failed = true;
        free(thread);
        return NULL;
    }
    *thread = (struct polled_thread){pid, tid, WALL_BLOCKED, since, .counted_until = since};
    return thread;
}

static void end_thread(struct poller *poller, int32_t tid, uint64_t time)
{
    struct polled_thread *thread = us_map_remove(&poller->threads, (uint32_t)tid);
    if (thread && poller->start_time)
        us_report_open_span(&poller->writer, thread, time, true);
    free_thread(thread);
}

/* From `time` on, nothing is known of any thread, until a look or a record says more. */
static void forget_states(struct poller *poller, uint64_t time)
{
    for (size_t i = 0; i < poller->threads.capacity; i++) {
        struct polled_thread *thread = poller->threads.slots[i].value;
        if (thread) {
            thread->state = WALL_BLOCKED;
            thread->since = thread->counted_until = time;
            thread->has_switched = false;
            plan_look(poller, thread);
        }
    }
}

/* Threads that were born during a delay are known already. */
static void begin(struct poller *poller, uint64_t time)
{
    if (poller->has_finished)
        return;
    poller->start_time = time;
    poller->next_report = time + OPEN_WAIT_INTERVAL;
    forget_states(poller, time);
}

static void add_first_threads(struct poller *poller)
{
    const struct counters *counters = poller->writer.counters;
    prctl(PR_SET_TIMERSLACK, 1); /* Ticks must not be moved to when the target's timers end. */
    for (size_t i = 0; i < counters->tasks.count; i++) {
        const struct task *task = &counters->tasks.items[i];
        if (task->is_chosen)
            thread_of(poller, task->pid, task->tid, 0);
    }
}

/* ---- Records ---- */

static void take_birth(struct poller *poller, struct bytes body, uint64_t time)
{
    struct cursor fields = cursor_over(body);
    int32_t pid = (int32_t)cursor_u64(&fields), tid = (int32_t)cursor_u64(&fields);
    struct polled_thread *thread = poller->writer.counters->scope == SCOPE_PROCESSES
                                       ? thread_of(poller, pid, tid, time)
                                       : NULL;
    if (!thread || !poller->start_time || thread->has_switched)
        return;
    thread->since = thread->counted_until = MAX(time, poller->start_time);
    thread->state = WALL_RUNNABLE;
    thread->has_switched = true;
}

/* A thread that calls exec takes its leader's tid, and the others have all exited by then. */
static void take_exec(struct poller *poller, const struct step *step)
{
    const struct counters *counters = poller->writer.counters;
    if (!poller->start_time && !counters->is_delayed)
        begin(poller, step->time);
    if (us_map_get(&poller->threads, (uint32_t)step->tid))
        return;
    for (size_t i = 0; i < poller->threads.capacity; i++) {
        const struct polled_thread *thread = poller->threads.slots[i].value;
        if (thread && thread->pid == step->pid) {
            end_thread(poller, thread->tid, step->time);
            break;
        }
    }
}

static void take_step(struct poller *poller, const struct step *step, struct bytes whole)
{
    struct cursor cursor = cursor_over(whole);
    struct record record = cursor_record(&cursor);
    struct polled_thread *thread;
    if (record.type == RECORD_FORK) {
        take_birth(poller, record.body, step->time);
    } else if (record.type == RECORD_EXIT) {
        if ((thread = us_map_get(&poller->threads, (uint32_t)step->tid)) && !thread->has_switched)
            thread->state = WALL_RUNNING;
        end_thread(poller, step->tid, step->time);
    } else if (record.type == RECORD_COMM) {
        take_exec(poller, step);
    } else if (poller->start_time && step->time >= poller->start_time &&
               (thread = thread_of(poller, step->pid, step->tid, step->time))) {
        enum wall_event state = !(record.misc & MISC_SWITCH_OUT)      ? WALL_RUNNING
                                : record.misc & MISC_SWITCH_PREEMPTED ? WALL_RUNNABLE
                                                                      : WALL_BLOCKED;
        if (record.type == RECORD_SAMPLE)
            us_take_clock_sample(&poller->writer, thread, whole, step->time);
        else
            us_change_state(&poller->writer, thread, state, step->time);
        if (thread->state == WALL_BLOCKED)
            plan_look(poller, thread);
    }
}

static bool is_of_clock(const struct counters *counters, struct bytes sample)
{
    struct cursor fields = cursor_over(sample);
    return us_counter_of(counters, cursor_u64(&fields))->event == WALL_RUNNING;
}

static struct step step_of(struct record record, size_t offset)
{
    struct cursor fields =
        cursor_at(record.body, record.type == RECORD_SAMPLE ? THREAD_IN_SAMPLE - RECORD_HEADER_SIZE
                                                            : record.body.size - THREAD_FROM_END);
    struct step step = {.offset = offset, .pid = (int32_t)cursor_u32(&fields)};
    step.tid = (int32_t)cursor_u32(&fields);
    step.time = cursor_u64(&fields);
    return step;
}

/* The rings are drained one after another, so only what came before `horizon` is all here. */
static void sort_out_records(struct poller *poller, uint64_t horizon)
{
    struct bytes all = text_bytes(&poller->records);
    struct text *out = poller->writer.out;
    for (struct cursor rest = cursor_over(all); !poller->records.failed && cursor_left(&rest);) {
        size_t offset = (size_t)cursor_offset(&rest, all);
        struct record record = cursor_record(&rest);
        bool is_replaced =
            record.type == RECORD_SWITCH ||
            (record.type == RECORD_SAMPLE && is_of_clock(poller->writer.counters, record.body));
        bool is_step = is_replaced || record.type == RECORD_FORK || record.type == RECORD_EXIT ||
                       (record.type == RECORD_COMM && (record.misc & MISC_COMM_EXEC));
        struct step step = is_step ? step_of(record, offset) : (struct step){0};
        if (is_step && step.time >= horizon) {
            add_record(&poller->late_records, &record);
            continue;
        }
        if (!is_replaced)
            add_record(out, &record);
        if (is_step && !vec_push(&poller->steps, step))
            out->failed = true;
    }
    out->failed |= poller->records.failed;
}

/* The kernel tells of a loss only before the ring's next record, which may never come. */
static void drain_ring(struct poller *poller, struct ring *ring)
{
    struct span_writer *writer = &poller->writer;
    const struct perf_event_mmap_page *control = ring->control;
    uint64_t tail = control->data_tail;
    writer->dropped_count += us_drain_ring(
        writer->counters, ring, writer->out->size >= writer->most_size, &poller->records);
    uint64_t most_used = __atomic_load_n(&control->data_head, __ATOMIC_ACQUIRE) - tail;
    poller->may_have_lost_steps |= most_used + ROOM_FOR_STEP > writer->counters->ring_size;
}

/* Returns the time up to which every thread's state is known. */
static uint64_t take_records(struct poller *poller)
{
    struct span_writer *writer = &poller->writer;
    struct counters *counters = writer->counters;
    uint64_t horizon = record_time(counters);
    for (size_t i = 0; i < counters->rings.count; i++)
        drain_ring(poller, &counters->rings.items[i]);
    sort_out_records(poller, horizon);
    if (!us_sort_by_key(poller->steps.items, poller->steps.count, sizeof *poller->steps.items))
        writer->out->failed = true;
    for (size_t i = 0; i < poller->steps.count; i++) {
        struct cursor rest = cursor_at(text_bytes(&poller->records), poller->steps.items[i].offset);
        struct bytes whole = cursor_rest(&rest);
        whole.size = RECORD_HEADER_SIZE + cursor_record(&rest).body.size;
        take_step(poller, &poller->steps.items[i], whole);
    }
    struct text used = poller->records;
    poller->records = poller->late_records;
    poller->late_records = used;
    poller->late_records.size = poller->steps.count = 0;
    return horizon;
}

/* ---- Looks ---- */

static enum sighting look_at(struct poller *poller, struct polled_thread *thread)
{
    struct waiting_thread waiting = {thread->pid, thread->tid, .mapping = &thread->mapping};
    enum sighting sighting = us_look_at(poller->writer.counters, &poller->copier, waiting,
                                        poller->copy_limit, &thread->look);
    poller->writer.out->failed |= thread->look.pieces.failed;
    poller->was_refused |= sighting == SIGHTING_REFUSED;
    return sighting;
}

/* A thread that is still blocked stays on the list until a look at it has succeeded. */
static void look_at_threads(struct poller *poller, uint64_t horizon)
{
    size_t kept = 0;
    for (size_t i = 0; i < poller->tids_to_look_at.count; i++) {
        int32_t tid = poller->tids_to_look_at.items[i];
        struct polled_thread *thread = us_map_get(&poller->threads, (uint32_t)tid);
        if (!thread)
            continue;
        enum sighting sighting =
            has_seen_wait(thread, horizon) ? SIGHTING_BLOCKED : look_at(poller, thread);
        /* No record may come to end a thread that had exited before we knew its state. */
        if (sighting == SIGHTING_GONE && !thread->has_switched) {
            free_thread(us_map_remove(&poller->threads, (uint32_t)tid));
            continue;
        }
        thread->awaits_look = thread->state == WALL_BLOCKED && !thread->look.began &&
                              sighting != SIGHTING_REFUSED &&
                              time_between(thread->since, horizon) < OPEN_WAIT_INTERVAL;
        if (thread->awaits_look)
            poller->tids_to_look_at.items[kept++] = tid;
    }
    poller->tids_to_look_at.count = kept;
}

/* ---- Ticks ---- */

static void report_open_spans(struct poller *poller, uint64_t time, bool is_last)
{
    poller->next_report = time + OPEN_WAIT_INTERVAL;
    us_clear_copier(&poller->copier);
    for (size_t i = 0; poller->start_time && i < poller->threads.capacity; i++) {
        if (poller->threads.slots[i].value)
            us_report_open_span(&poller->writer, poller->threads.slots[i].value, time, is_last);
    }
}

/* With a step lost, a thread could be left in an old state, or an old stack, for good. */
static void restart(struct poller *poller, uint64_t time)
{
    report_open_spans(poller, time, true);
    forget_states(poller, time);
    poller->may_have_lost_steps = false;
    poller->next_restart = time + OPEN_WAIT_INTERVAL; /* Looks at all threads take time. */
}

/* Each gap is random, so that ticks cannot keep step with the target's own timers. */
static void plan_next_tick(struct poller *poller, uint64_t began)
{
    uint64_t now = record_time(poller->writer.counters), *mean = &poller->writer.mean_tick;
    uint64_t gap = MAX(USUAL_TICK, MIN((now - began) * REST_PER_WORK, 4 * *mean));
    poller->next_tick = now + gap / 2 + hash_mix(now) % gap;
    if (poller->last_tick)
        *mean = (15 * *mean + MIN(began - poller->last_tick, 4 * *mean)) / 16;
    poller->last_tick = began;
}

uint64_t us_poller_delay(const struct poller *poller)
{
    return time_between(record_time(poller->writer.counters), poller->next_tick);
}

uint64_t us_poller_tick(struct poller *poller, size_t most_size, struct text *out)
{
    const struct counters *counters = poller->writer.counters;
    poller->writer.out = out;
    poller->writer.most_size = most_size;
    poller->writer.dropped_count = 0;
    if (!poller->next_tick)
        add_first_threads(poller);
    bool waits_for_exec = counters->is_from_exec && !counters->delay;
    if (!poller->start_time && !counters->is_delayed && !waits_for_exec)
        begin(poller, counters->delay ? record_time(counters)
                                      : counters->start_time - counters->clock_shift);
    uint64_t horizon = take_records(poller);
    if (poller->may_have_lost_steps && poller->start_time && horizon >= poller->next_restart)
        restart(poller, horizon);
    else if (horizon >= poller->next_report)
        report_open_spans(poller, horizon, false);
    /* A wait is looked at only once, so a new child must be known as an interpreter by then. */
    out->failed |= !us_update_python_watch(poller->writer.counters);
    look_at_threads(poller, horizon);
    plan_next_tick(poller, horizon);
    return poller->writer.dropped_count;
}

uint64_t us_poller_finish(struct poller *poller, struct text *out)
{
    us_poller_tick(poller, SIZE_MAX, out);
    report_open_spans(poller, take_records(poller), true);
    poller->start_time = 0; /* What still comes is only passed on. */
    poller->has_finished = true;
    return poller->writer.dropped_count;
}

void us_poller_warn(const struct poller *poller, const struct warner *warner)
{
    if (poller->was_refused)
        us_warn(warner, "some waits have no stacks, as the kernel lets us read those only of a "
                        "process that we may trace; start the command from unspool, or see "
                        "kernel.yama.ptrace_scope");
}

void us_poller_free(struct poller *poller)
{
    if (!poller)
        return;
    for (size_t i = 0; i < poller->threads.capacity; i++)
        free_thread(poller->threads.slots[i].value);
    us_map_free(&poller->threads);
    us_clear_copier(&poller->copier);
    us_text_free(&poller->records);
    us_text_free(&poller->late_records);
    free(poller->tids_to_look_at.items);
    free(poller->steps.items);
    free(poller);
}
