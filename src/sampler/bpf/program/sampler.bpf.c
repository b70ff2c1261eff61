/*
 * The program that runs in the kernel at each sample. It only copies: the user's registers, and the
 * pages of the stacks that are in memory. The walker does the rest in user space.
 */
#include "sampler/bpf/program/waits.h"

/* The kernel lends its helpers for tracing only to programs that may be used under the GPL. */
const char terms[] SEC("license") = "Dual MIT/GPL";

/* ---- Following processes ---- */

/* The sampler runs this once, on its own thread. */
SEC("raw_tp")
int learn_namespace(void)
{
    struct bpf_control *control = value_at(&controls, 0);
    if (!control)
        return 0;
    struct pid *pid = BPF_CORE_READ((struct task_struct *)bpf_get_current_task(), thread_pid);
    control->namespace_level = BPF_CORE_READ(pid, level);
    struct upid *number = upid_at(pid, control->namespace_level);
    control->namespace_address = (__u64)BPF_CORE_READ(number, ns);
    return 0;
}

/* Every new task sets the state of its id, which may be left from a task that had it before. */
SEC("raw_tp/sched_process_fork")
int on_fork(struct bpf_raw_tracepoint_args *context)
{
    struct task_struct *parent = (void *)context->args[0], *child = (void *)context->args[1];
    struct bpf_control *control = value_at(&controls, 0);
    if (!control)
        return 0;
    bool inherits =
        control->scope == SAMPLES_PROCESSES && BPF_CORE_READ(child, group_leader) == child;
    set_state(control, tid_of(control, child),
              inherits ? state_of(control, pid_of(control, parent)) : PID_IGNORED);
    return 0;
}

/* A program that gains privileges loses its perf events, so its mappings would be unknown. */
SEC("raw_tp/sched_process_exec")
int on_exec(struct bpf_raw_tracepoint_args *context)
{
    struct task_struct *task = (void *)context->args[0];
    struct bpf_control *control = value_at(&controls, 0);
    if (!control)
        return 0;
    __u32 pid = pid_of(control, task);
    if (state_of(control, pid) == PID_IGNORED)
        return 0;
    bool is_tracked = control->tracks_processors || has_perf_events(task);
    set_state(control, pid, is_tracked ? PID_SAMPLED : PID_IGNORED);
    if (control->wakes_at_exec)
        wake_reader(&messages);
    return 0;
}

/* ---- The kernel's names ---- */

/* The sampler runs this on its own thread. Returns whether the whole text had room. */
SEC("raw_tp")
int describe_address(struct bpf_raw_tracepoint_args *context)
{
    static const char format[] = "%pS";
    struct bpf_control *control = value_at(&controls, 0);
    __u64 address = context->args[0];
    return control && (__u64)bpf_snprintf(control->symbol_text, LONGEST_SYMBOL_TEXT, format,
                                          &address, sizeof address) <= LONGEST_SYMBOL_TEXT;
}

/* ---- Samples of a counter ---- */

/*
 * Copying megabytes at every sample would starve the thread. So of samples that are n times over
 * the budget, one in n is taken, and weighs n times as much. Returns false for the others.
 */
static __always_inline bool fits_budget(struct bpf_control *control, struct workspace *work,
                                        __u64 budget)
{
    if (!budget || work->plan.size <= budget)
        return true;
    __u64 scale = (work->plan.size + budget - 1) / budget;
    __u64 credit = work->credit + ((1ULL << 32) + scale - 1) / scale;
    work->credit = (__u32)credit;
    if (!(credit >> 32))
        return false;
    work->sample.period *= scale;
    __sync_fetch_and_add(&control->scaled_count, 1);
    return true;
}

/* An NMI may come while the kernel's entry code has yet to save all the user's registers. */
static __always_inline bool are_registers_saved(const struct bpf_perf_event_data *context,
                                                struct task_struct *task, struct workspace *work)
{
    __u64 sp = context->regs[SAVED_SP];
    return !work->sample.is_in_kernel ||
           (is_kernel_address(sp) &&
            sp - address_of_registers(task, work) - 1 >= sizeof work->sample.registers);
}

static __always_inline void take_sample(struct bpf_perf_event_data *context, bool measures_waits)
{
    struct bpf_control *control = value_at(&controls, 0);
    struct workspace *work = value_at(&workspaces, HOOK_COUNTER);
    struct bpf_piece *piece = value_at(&pieces, HOOK_COUNTER);
    struct task_struct *task = bpf_get_current_task_btf();
    if (!control || !work || !piece ||
        !identify(control, task, &work->sample.pid, &work->sample.tid))
        return;

    struct bpf_sample *sample = &work->sample;
    __u64 cookie = bpf_get_attach_cookie(context);
    begin_message(work, HOOK_COUNTER, MESSAGE_SAMPLE);
    sample->event_index = (__u32)cookie;
    sample->period = context->sample_period;
    sample->ip = context->regs[SAVED_PC];
    sample->is_in_kernel = is_kernel_address(sample->ip);
    sample->word_size = 0;
    if (are_registers_saved(context, task, work))
        read_registers(task, work);
    if (sample->word_size && control->copy_limit) {
        make_plan(task, sample, user_sp(sample), control->copy_limit, &work->plan);
        if (!fits_budget(control, work, cookie >> COOKIE_BUDGET_SHIFT))
            return;
    }
    if (measures_waits && control->start_time && sample->event_index == WALL_RUNNING)
        sample->run_time = take_run_time(control, task);
    if (sample->is_in_kernel)
        add_kernel_chain(context, control, work, 0);
    send_sample(context, control, work, piece);
}

/*
 * The loader chooses one of these, so that the timers are verified only if waits are measured.
 * Returning 0 keeps the perf event from writing a sample of its own.
 */
SEC("perf_event")
int on_sample(struct bpf_perf_event_data *context)
{
    take_sample(context, false);
    return 0;
}

SEC("perf_event")
int on_timed_sample(struct bpf_perf_event_data *context)
{
    take_sample(context, true);
    return 0;
}
