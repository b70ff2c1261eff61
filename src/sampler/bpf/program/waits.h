/*
 * Measuring waits at the scheduler's tracepoints. A waiting thread's stack does not change, so a
 * wait is weighed at its end, and only one that is kept has its stack copied. A program can read
 * only the current task's memory, so that copy is made just after the switch to the thread.
 */
#ifndef UNSPOOL_SAMPLER_BPF_PROGRAM_WAITS_H
#define UNSPOOL_SAMPLER_BPF_PROGRAM_WAITS_H

#include "sampler/bpf/program/taking.h"

enum {
    IDLE_TID = 0,
    LARGEST_WAKER_COPY = 256 << 10, /* It is made with interrupts off. */
    TRACING_FRAMES = 3,             /* A tracepoint's chain begins with at least so many. */
};

#define STRETCH (1ULL << 32)

/* Its values are allocated beforehand, as the scheduler's locks are held when they are added. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(key_size, sizeof(__u64));
    __uint(value_size, sizeof(struct thread_timer));
} timers SEC(".maps");

/* This buffer carries nothing. To wake its reader, the kernel interrupts the present processor. */
struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
} bell SEC(".maps");

/* ---- Timers ---- */

static __always_inline struct thread_timer *timer_of(struct task_struct *task)
{
    return bpf_map_lookup_elem(&timers, &(__u64){(__u64)task});
}

static __always_inline bool is_timed(struct bpf_control *control, struct task_struct *task,
                                     __u32 *pid, __u32 *tid)
{
    return identify(control, task, pid, tid) && *tid != IDLE_TID;
}

/* Tasks outside the cgroup are timed too, as one may be moved into it while it waits. */
static __always_inline bool is_sampled(struct bpf_control *control, struct task_struct *task,
                                       __u32 *pid, __u32 *tid)
{
    return is_timed(control, task, pid, tid) && is_in_cgroup(control, task);
}

static __always_inline struct wait_sieve new_sieve(void)
{
    __u64 place = bpf_get_prandom_u32();
    return (struct wait_sieve){place, place};
}

/* NULL if the task is not timed. One that is first met waiting has waited since the start. */
static __always_inline struct thread_timer *
ensure_timer(struct bpf_control *control, struct task_struct *task, bool is_waiting, __u64 now)
{
    struct thread_timer *timer = timer_of(task);
    __u32 pid, tid;
    if (timer || !is_timed(control, task, &pid, &tid))
        return timer;
    __u64 start = task->start_time > control->start_time ? task->start_time : control->start_time;
    struct thread_timer first = {.since = is_waiting ? start : now,
                                 .blocked = new_sieve(),
                                 .runnable = new_sieve(),
                                 .is_waiting = is_waiting};
    bpf_map_update_elem(&timers, &(__u64){(__u64)task}, &first, BPF_NOEXIST);
    if (!(timer = timer_of(task)))
        __sync_fetch_and_add(&control->untimed_count, 1);
    return timer;
}

static __always_inline __u64 span(__u64 start, __u64 end)
{
    return end > start ? end - start : 0;
}

/* The time, which stands still once the recording has stopped. */
static __always_inline __u64 recording_time(const struct bpf_control *control)
{
    return control->stop_time ? control->stop_time : bpf_ktime_get_ns();
}

/* The running task's time on a processor since the last call. 0 if nothing has timed it yet. */
static __always_inline __u64 take_run_time(struct bpf_control *control, struct task_struct *task)
{
    __u64 now = recording_time(control);
    struct thread_timer *timer = ensure_timer(control, task, false, now);
    if (!timer || timer->is_waiting)
        return 0;
    __u64 time = timer->run_time + span(timer->since, now);
    timer->run_time = 0;
    timer->since = now;
    return time;
}

/* The weight of a wait's sample, or 0 if it gets none. On average that is its length. */
static __always_inline __u64 weigh(const struct bpf_control *control, struct wait_sieve *sieve,
                                   __u64 length)
{
    __u64 stretch = control->shortest_kept_wait, weight = 0;
    if (length >= stretch)
        return length;
    __u64 step = length * STRETCH / stretch;
    /* A wait may cover the end of one stretch and the start of the next. */
    for (int point = 0; point < 2 && step > sieve->distance; point++) {
        __u64 place = bpf_get_prandom_u32();
        sieve->distance += STRETCH - sieve->place + place;
        sieve->place = place;
        weight += stretch;
    }
    sieve->distance -= step;
    return weight;
}

/* ---- The end of a wait ---- */

/* Takes all that needs no user memory from a task that is off its processor. */
static __always_inline void describe_waiter(const struct bpf_control *control,
                                            struct task_struct *task, struct workspace *work)
{
    struct bpf_sample *sample = &work->sample;
    __u64 most = control->longest_chain;
    barrier_var(most);
    if (most <= LONGEST_BPF_CHAIN)
        sample->kernel_frame_count =
            count_of_frames(bpf_get_task_stack(task, work->chain, most * sizeof *work->chain, 0));
    sample->is_in_kernel = true;
    sample->ip = sample->kernel_frame_count ? work->chain[0] : 0;
    read_registers(task, work);
}

static __always_inline bool is_waker_stale(const struct thread_timer *timer)
{
    struct task_struct *waker = (void *)timer->waker;
    return waker && BPF_CORE_READ(waker, self_exec_id) != timer->waker_exec_id;
}

static __always_inline void end_wait(struct bpf_control *control, struct workspace *work,
                                     struct task_struct *task, struct thread_timer *timer,
                                     __u64 now)
{
    /* With no waking, the thread was preempted, or was woken before it had left its processor. */
    struct bpf_wait wait = {.task = (__u64)task,
                            .start = timer->since,
                            .woken_at = timer->woken_at ? timer->woken_at : timer->since,
                            .end = now,
                            .blocked_weight = timer->blocked_weight};
    wait.runnable_weight = weigh(control, &timer->runnable, span(wait.woken_at, now));
    timer->since = now;
    timer->is_waiting = false;
    timer->woken_at = timer->blocked_weight = 0;
    if ((!wait.blocked_weight && !wait.runnable_weight) ||
        !is_sampled(control, task, &work->sample.pid, &work->sample.tid))
        return;
    wait.is_waker_stale = wait.blocked_weight && is_waker_stale(timer);
    begin_message(work, HOOK_SWITCH, MESSAGE_WAIT);
    work->sample.wait = wait;
    describe_waiter(control, task, work);
    work->resuming_task = (__u64)task;
    if (control->needs_interrupt)
        wake_reader(&bell);
}

SEC("tp_btf/sched_switch")
int on_switch(__u64 *arguments)
{
    struct task_struct *previous = (void *)arguments[1], *next = (void *)arguments[2];
    struct bpf_control *control = value_at(&controls, 0);
    struct workspace *work = value_at(&workspaces, HOOK_SWITCH);
    if (!control || !work || !control->start_time)
        return 0;
    if (work->resuming_task)
        __sync_fetch_and_add(&control->lost_count, 1);
    work->resuming_task = 0;

    bool is_dead = previous->__state & TASK_DEAD;
    if (is_dead)
        bpf_map_delete_elem(&timers, &(__u64){(__u64)previous});

    __u64 now = recording_time(control);
    struct thread_timer *timer;
    if (!is_dead && (timer = ensure_timer(control, previous, false, now))) {
        timer->run_time += timer->is_waiting ? 0 : span(timer->since, now);
        timer->since = now;
        timer->was_preempted = (__u8)arguments[0];
        timer->is_waiting = true;
    }
    if ((timer = ensure_timer(control, next, true, now)) && timer->is_waiting)
        end_wait(control, work, next, timer, now);
    return 0;
}

/* The loader attaches this to a tracepoint that comes soon after a switch, in the new task. */
SEC("raw_tp")
int on_resume(void *context)
{
    struct workspace *work = value_at(&workspaces, HOOK_SWITCH);
    if (!work || work->resuming_task != bpf_get_current_task())
        return 0;
    work->resuming_task = 0;
    struct bpf_control *control = value_at(&controls, 0);
    struct bpf_piece *piece = value_at(&pieces, HOOK_SWITCH);
    if (!control || !piece)
        return 0;
    struct task_struct *task = bpf_get_current_task_btf();
    struct bpf_sample *sample = &work->sample;
    __u64 pc = sample->registers[SAVED_PC], sp = sample->registers[SAVED_SP];
    read_registers(task, work);
    /* A slow interrupt may find the thread back in its own code, with another stack. */
    if (sample->word_size &&
        (sample->registers[SAVED_PC] != pc || sample->registers[SAVED_SP] != sp))
        sample->word_size = sample->is_in_kernel = sample->kernel_frame_count = sample->ip = 0;
    if (sample->word_size)
        make_plan(task, sample, user_sp(sample), control->copy_limit, &work->plan);
    send_sample(context, control, work, piece);
    return 0;
}

/* ---- Wakers ---- */

#ifdef __TARGET_ARCH_x86
/* An interrupt of user code stays on the task's kernel stack, but has no system call's number. */
static __always_inline bool is_in_interrupt(void *context, struct task_struct *task,
                                            struct workspace *work)
{
    volatile __u64 *slot = &work->end_address;
    *slot = (__u64)context;
    __u64 sp = *slot;
    return sp < (__u64)BPF_CORE_READ(task, stack) || sp > address_of_registers(task, work) ||
           (work->sample.word_size && (__s64)work->sample.registers[ORIG_AX] == -1);
}
#else
static __always_inline bool is_in_interrupt(__attribute__((unused)) void *context,
                                            struct task_struct *task,
                                            __attribute__((unused)) struct workspace *work)
{
    return task->thread_info.preempt_count & INTERRUPT_MASK;
}
#endif

/* An interrupt has pid 0. It and a waker that is not sampled get only the kernel's frames. */
static __always_inline void send_waker(void *context, struct bpf_control *control,
                                       struct task_struct *woken, struct thread_timer *timer)
{
    struct workspace *work = value_at(&workspaces, HOOK_WAKING);
    struct bpf_piece *piece = value_at(&pieces, HOOK_WAKING);
    if (!work || !piece)
        return;
    struct task_struct *task = bpf_get_current_task_btf();
    struct bpf_sample *sample = &work->sample;
    begin_message(work, HOOK_WAKING, MESSAGE_WAKER);
    sample->wait = (struct bpf_wait){.task = (__u64)woken, .woken_at = timer->woken_at};
    sample->name[0] = '\0';
    sample->is_in_kernel = true;
    add_kernel_chain(context, control, work, TRACING_FRAMES);
    sample->ip = sample->kernel_frame_count ? work->chain[0] : 0;
    read_registers(task, work);
    if (is_in_interrupt(context, task, work)) {
        sample->word_size = sample->pid = sample->tid = 0;
    } else if (!is_sampled(control, task, &sample->pid, &sample->tid)) {
        sample->word_size = 0;
        sample->tid = tid_of(control, task);
        bpf_get_current_comm(sample->name, sizeof sample->name);
    } else if (sample->word_size) {
        timer->waker = (__u64)task;
        timer->waker_exec_id = task->self_exec_id;
        __u64 limit = control->copy_limit;
        make_plan(task, sample, user_sp(sample),
                  limit < LARGEST_WAKER_COPY ? limit : LARGEST_WAKER_COPY, &work->plan);
    }
    send_sample(context, control, work, piece);
}

/* Unlike sched_wakeup, this tracepoint always comes in the waker. */
SEC("tp_btf/sched_waking")
int on_waking(__u64 *arguments)
{
    struct task_struct *woken = (void *)arguments[0];
    struct bpf_control *control = value_at(&controls, 0);
    if (!control || !control->start_time)
        return 0;
    __u64 now = recording_time(control);
    struct thread_timer *timer = timer_of(woken);
    if (!timer)
        timer = ensure_timer(control, woken, !is_on_processor(woken), now);
    if (!timer || !timer->is_waiting || timer->was_preempted || timer->woken_at)
        return 0;
    timer->woken_at = now;
    timer->waker = 0;
    timer->blocked_weight = weigh(control, &timer->blocked, span(timer->since, now));
    if (timer->blocked_weight && is_in_cgroup(control, woken))
        send_waker(arguments, control, woken, timer);
    return 0;
}

/* ---- Waits that are still open ---- */

/* Gives a sample for each sampled thread. The sampler copies the stacks of those that it wants. */
SEC("iter/task")
int list_threads(struct bpf_iter__task *context)
{
    struct task_struct *task = context->task;
    struct bpf_control *control = value_at(&controls, 0);
    struct workspace *work = value_at(&workspaces, HOOK_LISTING);
    if (!task || !control || !work || (task->__state & TASK_DEAD) ||
        !is_sampled(control, task, &work->sample.pid, &work->sample.tid))
        return 0;
    __u64 now = recording_time(control);
    struct thread_timer *timer = ensure_timer(control, task, !is_on_processor(task), now);
    if (!timer)
        return 0;
    __u64 since = timer->since, woken_at = timer->woken_at;
    bool is_waiting = timer->is_waiting;
    bool is_blocked = !timer->was_preempted && (task->__state & ~TASK_WAKING);
    begin_message(work, HOOK_LISTING, is_waiting ? MESSAGE_OPEN_WAIT : MESSAGE_RUNNING);
    work->sample.wait = (struct bpf_wait){.task = (__u64)task,
                                          .start = since,
                                          .woken_at = woken_at     ? woken_at
                                                      : is_blocked ? now
                                                                   : since,
                                          .end = now,
                                          .is_waker_stale = woken_at && is_waker_stale(timer)};
    if (is_waiting)
        describe_waiter(control, task, work);
    bpf_seq_write(context->meta->seq, &work->sample, size_of_sample(&work->sample));
    return 0;
}

#endif
