/* Taking a sample of a task, and sending it to the sampler. */
#ifndef UNSPOOL_SAMPLER_BPF_PROGRAM_TAKING_H
#define UNSPOOL_SAMPLER_BPF_PROGRAM_TAKING_H

#include "sampler/bpf/program/pids.h"
#include "sampler/bpf/program/plan.h"
#include "sampler/bpf/program/python.h"

/* What a processor needs while it takes a sample. Each enum bpf_hook has its own, as they nest. */
struct workspace {
    struct plan plan;
    __u64 next_address, end_address, piece_size;
    __u64 resuming_task; /* The address of a task whose stacks are to be copied once it runs. */
    __u32 credit;        /* Toward the next large sample, in units of 2^-32. */
    bool is_lost;
    struct bpf_sample sample;
    __u64 chain[LONGEST_BPF_CHAIN];
    __u64 user_chain[LONGEST_BPF_CHAIN]; /* Until it is moved behind the kernel's frames. */
};

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(key_size, sizeof(__u32));
    __uint(value_size, sizeof(struct workspace));
} workspaces SEC(".maps");

static __always_inline void *value_at(void *map, __u32 index)
{
    return bpf_map_lookup_elem(map, &index);
}

/* ---- Registers ---- */

#ifdef __TARGET_ARCH_x86
static inline __u16 word_size_of(const __u64 *registers)
{
    return (__u16)registers[CS] == 0x23 ? 4 : 8;
}
#else
static inline __u16 word_size_of(const __u64 *registers)
{
    return registers[PSTATE] & 0x10 ? 4 : 8;
}
#endif

static inline bool is_kernel_address(__u64 address)
{
    return address >> 63;
}

/* Where the kernel saves the user's registers: at the top of the task's kernel stack. */
static __always_inline __u64 address_of_registers(struct task_struct *task, struct workspace *work)
{
    /* The verifier allows arithmetic on a pointer only after a trip through a map. */
    volatile __u64 *slot = &work->next_address;
    *slot = (__u64)bpf_task_pt_regs(task);
    return *slot;
}

/* Leaves `word_size` 0 if the task has no user registers. */
static __always_inline void read_registers(struct task_struct *task, struct workspace *work)
{
    struct bpf_sample *sample = &work->sample;
    sample->word_size = 0;
    if (task->mm && !(task->flags & (PF_KTHREAD | PF_IO_WORKER)) &&
        bpf_probe_read_kernel(sample->registers, sizeof sample->registers,
                              (void *)address_of_registers(task, work)) == 0)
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

/* ---- Messages ---- */

static __always_inline void begin_message(struct workspace *work, enum bpf_hook hook,
                                          enum bpf_message_type type)
{
    struct bpf_sample *sample = &work->sample;
    sample->message = (struct bpf_message){sample->message.sample_number + 1,
                                           bpf_get_smp_processor_id(), hook, type};
    sample->kernel_frame_count = sample->user_frame_count = 0;
    work->is_lost = false;
}

static __always_inline __u32 count_of_frames(long size)
{
    return size > 0 ? (__u64)size / sizeof(__u64) : 0;
}

/*
 * Puts the current task's frames at `chain`, and gives how many of them fit in `room`. Unless the
 * helper's buffer and size are constants, Linux 7.3 verifies the whole program twice.
 */
static __always_inline __u32 take_chain(void *context, __u64 *chain, __u32 room, __u64 flags)
{
    if (!room)
        return 0;
    __u32 count =
        count_of_frames(bpf_get_stack(context, chain, LONGEST_BPF_CHAIN * sizeof *chain, flags));
    return count < room ? count : room;
}

static __always_inline void add_kernel_chain(void *context, const struct bpf_control *control,
                                             struct workspace *work, __u32 skipped_count)
{
    work->sample.kernel_frame_count =
        take_chain(context, work->chain, control->longest_chain, skipped_count);
}

static __always_inline void add_user_chain(void *context, const struct bpf_control *control,
                                           struct workspace *work)
{
    __u64 used = work->sample.kernel_frame_count;
    __u64 count =
        take_chain(context, work->user_chain, control->longest_chain - used, BPF_F_USER_STACK);
    barrier_var(used); /* The verifier must see the checks below. */
    barrier_var(count);
    if (used <= LONGEST_BPF_CHAIN && count <= LONGEST_BPF_CHAIN &&
        !bpf_probe_read_kernel(work->chain + used, count * sizeof *work->chain, work->user_chain))
        work->sample.user_frame_count = count;
}

/* With its chain. */
static __always_inline __u64 size_of_sample(const struct bpf_sample *sample)
{
    __u64 count = (__u64)sample->kernel_frame_count + sample->user_frame_count;
    __u64 size = sizeof *sample + count * sizeof(__u64);
    barrier_var(size); /* The verifier must see the check of the very number that is used. */
    return size <= sizeof *sample + LONGEST_BPF_CHAIN * sizeof(__u64) ? size : sizeof *sample;
}

/* Sends the current task's planned stacks, if it has user registers, and then the sample. */
static __always_inline void send_sample(void *context, struct bpf_control *control,
                                        struct workspace *work, struct bpf_piece *piece)
{
    struct bpf_sample *sample = &work->sample;
    if (sample->word_size && control->copy_limit)
        copy_stacks(work, piece);
    if (control->has_python && sample->word_size == 8 && control->copy_limit && !work->is_lost)
        work->is_lost = !copy_python_frames(sample->message.hook, sample->pid, sample->tid);
    /* Following frame pointers is costly where there are none, and a whole copy needs none. */
    if (sample->word_size && (!control->copy_limit || work->plan.is_cut || work->plan.go.thread))
        add_user_chain(context, control, work);
    /* Taken last, so that a long copy does not make the sample arrive out of order. */
    sample->time = bpf_ktime_get_ns();

    /* The sampler looks by itself many times a second, and is woken only if that is too seldom. */
    bool is_filling = bpf_ringbuf_query(&messages, BPF_RB_AVAIL_DATA) >
                      bpf_ringbuf_query(&messages, BPF_RB_RING_SIZE) / 8;
    if (work->is_lost || bpf_ringbuf_output(&messages, sample, size_of_sample(sample),
                                            is_filling ? BPF_RB_FORCE_WAKEUP : BPF_RB_NO_WAKEUP))
        __sync_fetch_and_add(&control->lost_count, 1);
}

#endif
