/*
 * The program that runs in the kernel at each sample. It only copies: the user's registers, and the
 * pages of the stacks that are in memory. The walker does the rest in user space.
 */
#include "sampler/bpf/program/pids.h"
#include "sampler/bpf/program/plan.h"

/* The kernel lends its helpers for tracing only to programs that may be used under the GPL. */
const char terms[] SEC("license") = "Dual MIT/GPL";

/* What one processor needs while it takes a sample. The kernel never nests two. */
struct workspace {
    struct plan plan;
    __u64 next_address, end_address, piece_size;
    __u32 credit; /* Toward the next large sample, in units of 2^-32. */
    bool is_lost;
    struct bpf_sample sample;
    __u64 chain[2 * LONGEST_BPF_CHAIN]; /* The verifier wants room for two whole ones. */
};

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __uint(max_entries, 1);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(struct bpf_control));
} controls SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(struct workspace));
} workspaces SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, 1);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(struct bpf_piece));
} pieces SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
} messages SEC(".maps");

static __always_inline void *value_of(void *map)
{
    return bpf_map_lookup_elem(map, &(__u32){0});
}

/* ---- Following processes ---- */

/* The sampler runs this once, on its own thread. */
SEC("raw_tp")
int learn_namespace(void)
{
    struct bpf_control *control = value_of(&controls);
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
    struct bpf_control *control = value_of(&controls);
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
    struct bpf_control *control = value_of(&controls);
    if (!control)
        return 0;
    __u32 pid = pid_of(control, task);
    if (state_of(control, pid) == PID_IGNORED)
        return 0;
    set_state(control, pid, has_perf_events(task) ? PID_SAMPLED : PID_IGNORED);
    return 0;
}

/* ---- Registers ---- */

#ifdef __TARGET_ARCH_x86
static inline __u16 word_size_of(const __u64 *registers)
{
    return (__u16)registers[CS] == 0x23 ? 4 : 8;
}

static inline __u64 user_sp(const struct bpf_sample *sample)
{
    return sample->word_size == 4 ? (__u32)sample->registers[SAVED_SP]
                                  : sample->registers[SAVED_SP];
}
#else
static inline __u16 word_size_of(const __u64 *registers)
{
    return registers[PSTATE] & 0x10 ? 4 : 8;
}

static inline __u64 user_sp(const struct bpf_sample *sample)
{
    return sample->word_size == 4 ? (__u32)sample->registers[ARM_SP] : sample->registers[SAVED_SP];
}
#endif

static inline bool is_kernel_address(__u64 address)
{
    return address >> 63;
}

/* Leaves `word_size` 0 if the task has no user registers now. */
static __always_inline void read_registers(struct bpf_perf_event_data *context,
                                           struct task_struct *task, struct bpf_sample *sample)
{
    sample->word_size = 0;
    if (!task->mm || (task->flags & (PF_KTHREAD | PF_IO_WORKER)))
        return;
    /* The verifier allows arithmetic on a pointer only after a trip through a map. */
    volatile __u64 *slot = sample->registers;
    *slot = (__u64)bpf_task_pt_regs(task);
    __u64 saved = *slot, sp = context->regs[SAVED_SP];
    /* An NMI may come while the kernel's entry code has yet to save them all. */
    bool is_half_saved = !is_kernel_address(sp) || sp - saved - 1 < sizeof sample->registers;
    if (sample->is_in_kernel && is_half_saved)
        return;
    if (bpf_probe_read_kernel(sample->registers, sizeof sample->registers, (void *)saved) == 0)
        sample->word_size = word_size_of(sample->registers);
}

/* ---- Copying ---- */

struct copier {
    struct workspace *work;
    struct bpf_piece *piece;
};

static __always_inline void send_piece(struct workspace *work, struct bpf_piece *piece)
{
    __u64 size = work->piece_size;
    work->piece_size = 0;
    if (!size)
        return;
    barrier_var(size); /* Merged into one, the two checks tell Linux 6.1's verifier nothing. */
    if (size <= LARGEST_PIECE)
        work->is_lost |=
            bpf_ringbuf_output(&messages, piece, __builtin_offsetof(struct bpf_piece, bytes) + size,
                               BPF_RB_NO_WAKEUP) != 0;
}

/* A program cannot fault a page in, so an absent one ends the piece, and is skipped. */
static long copy_page(__attribute__((unused)) __u32 index, struct copier *copier)
{
    struct workspace *work = copier->work;
    struct bpf_piece *piece = copier->piece;
    __u64 address = work->next_address, used = work->piece_size;
    __u64 size = COPIED_PAGE - address % COPIED_PAGE, left = work->end_address - address;
    size = size < left ? size : left;
    barrier_var(size); /* The verifier must see the check below. */
    if (!left || size > COPIED_PAGE || used > LARGEST_PIECE - COPIED_PAGE || work->is_lost)
        return 1;
    piece->address = address - used;
    work->next_address = address + size;
    bool is_present = bpf_probe_read_user(piece->bytes + used, size, (const void *)address) == 0;
    if (is_present)
        work->piece_size = used + size;
    else
        used = LARGEST_PIECE;
    if (size == left || used + size > LARGEST_PIECE - COPIED_PAGE)
        send_piece(work, piece);
    return 0;
}

static long copy_region(__u32 index, struct copier *copier)
{
    struct workspace *work = copier->work;
    __u64 role = index;
    barrier_var(role);
    if (role >= ROLES)
        return 1;
    work->next_address = work->plan.regions[role].start;
    work->end_address = work->plan.regions[role].end;
    struct copier own = *copier;
    bpf_loop(LARGEST_BPF_COPY / COPIED_PAGE + 2, copy_page, &own, 0);
    return 0;
}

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

static __always_inline void copy_stacks(struct workspace *work, struct bpf_piece *piece)
{
    __u64 room = bpf_ringbuf_query(&messages, BPF_RB_RING_SIZE) -
                 bpf_ringbuf_query(&messages, BPF_RB_AVAIL_DATA);
    work->is_lost = work->plan.size > room;
    work->piece_size = 0;
    piece->message = work->sample.message;
    piece->message.type = MESSAGE_PIECE;
    piece->is_cut = work->plan.is_cut;
    bpf_loop(ROLES, copy_region, &(struct copier){work, piece}, 0);
}

/* ---- Samples ---- */

/* Gives the number of frames. */
static __always_inline __u32 add_chain(struct bpf_perf_event_data *context, __u64 *chain,
                                       __u64 most_frames, __u64 flags)
{
    barrier_var(most_frames);
    if (most_frames > LONGEST_BPF_CHAIN)
        return 0;
    long size = bpf_get_stack(context, chain, most_frames * sizeof *chain, flags);
    return size > 0 ? (__u64)size / sizeof *chain : 0;
}

static __always_inline void send_sample(struct bpf_perf_event_data *context,
                                        const struct bpf_control *control, struct workspace *work)
{
    struct bpf_sample *sample = &work->sample;
    __u64 kernel_count = 0, user_count = 0, most = control->longest_chain;
    if (sample->is_in_kernel && most)
        kernel_count = add_chain(context, work->chain, most, 0);
    /* Following frame pointers is costly where there are none, and a whole copy needs none. */
    bool wants_user_chain = !control->copy_limit || work->plan.is_cut || work->plan.go.thread;
    barrier_var(kernel_count);
    if (kernel_count > LONGEST_BPF_CHAIN)
        return;
    if (sample->word_size && wants_user_chain && kernel_count < most)
        user_count =
            add_chain(context, work->chain + kernel_count, most - kernel_count, BPF_F_USER_STACK);
    barrier_var(user_count);
    if (user_count > LONGEST_BPF_CHAIN)
        return;
    sample->kernel_frame_count = kernel_count;
    sample->user_frame_count = user_count;
    /* Taken last, so that a long copy does not make the sample arrive out of order. */
    sample->time = bpf_ktime_get_ns();

    /* The sampler looks by itself many times a second, and is woken only if that is too seldom. */
    bool is_filling = bpf_ringbuf_query(&messages, BPF_RB_AVAIL_DATA) >
                      bpf_ringbuf_query(&messages, BPF_RB_RING_SIZE) / 8;
    __u64 size = sizeof *sample + (kernel_count + user_count) * sizeof *work->chain;
    work->is_lost = bpf_ringbuf_output(&messages, sample, size,
                                       is_filling ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP) != 0;
}

static __always_inline bool is_in_scope(struct bpf_control *control, struct task_struct *task,
                                        struct bpf_sample *sample)
{
    sample->pid = pid_of(control, task);
    if (control->scope == SAMPLES_PROCESSES && state_of(control, sample->pid) != PID_SAMPLED)
        return false;
    sample->tid = tid_of(control, task);
    if (control->scope == SAMPLES_THREADS && state_of(control, sample->tid) != PID_SAMPLED)
        return false;
    return sample->pid != NO_PID && sample->tid != NO_PID;
}

/* Returning 0 keeps the perf event from writing a sample of its own. */
SEC("perf_event")
int on_sample(struct bpf_perf_event_data *context)
{
    struct bpf_control *control = value_of(&controls);
    struct workspace *work = value_of(&workspaces);
    struct bpf_piece *piece = value_of(&pieces);
    struct task_struct *task = bpf_get_current_task_btf();
    if (!control || !work || !piece || !is_in_scope(control, task, &work->sample))
        return 0;

    struct bpf_sample *sample = &work->sample;
    __u64 cookie = bpf_get_attach_cookie(context);
    sample->message = (struct bpf_message){sample->message.sample_number + 1,
                                           bpf_get_smp_processor_id(), MESSAGE_SAMPLE};
    sample->event_index = (__u32)cookie;
    sample->period = context->sample_period;
    sample->ip = context->regs[SAVED_PC];
    sample->is_in_kernel = is_kernel_address(sample->ip);
    read_registers(context, task, sample);

    work->is_lost = false;
    if (sample->word_size && control->copy_limit) {
        make_plan(task, sample, user_sp(sample), control->copy_limit, &work->plan);
        if (!fits_budget(control, work, cookie >> COOKIE_BUDGET_SHIFT))
            return 0;
        copy_stacks(work, piece);
    }
    if (!work->is_lost)
        send_sample(context, control, work);
    if (work->is_lost)
        __sync_fetch_and_add(&control->lost_count, 1);
    return 0;
}
