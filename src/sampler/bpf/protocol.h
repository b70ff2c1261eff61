/* What the BPF program and the sampler share. */
#ifndef UNSPOOL_SAMPLER_BPF_PROTOCOL_H
#define UNSPOOL_SAMPLER_BPF_PROTOCOL_H

#include <linux/types.h>

enum {
    LARGEST_BPF_COPY = 8 << 20, /* Of one stack. */
    LONGEST_BPF_CHAIN = 1024,
    COPIED_PAGE = 4096, /* Memory is present or absent in steps of at least this size. */
    LARGEST_PIECE = 7 * COPIED_PAGE, /* A per-processor map's value holds under 32 KB. */
    MOST_LINUX_PIDS = 1 << 22,
};

/* Indexes into the kernel's struct pt_regs, which is part of its interface. */
#if defined(__x86_64__) || defined(__TARGET_ARCH_x86)
enum {
    R15,
    R14,
    R13,
    R12,
    BP,
    BX,
    R11,
    R10,
    R9,
    R8,
    AX,
    CX,
    DX,
    SI,
    DI
};
enum {
    SAVED_PC = 16,
    CS,
    FLAGS,
    SAVED_SP,
    SS,
    SAVED_REGISTERS
};
#else
enum {
    ARM_SP = 13,
    ARM_LR,
    X28 = 28,
    X30 = 30
};
enum {
    SAVED_SP = 31,
    SAVED_PC,
    PSTATE,
    SAVED_REGISTERS
};
#endif

enum bpf_scope {
    SAMPLES_ANY_TASK,
    SAMPLES_PROCESSES, /* Those with a state, and the processes that they start. */
    SAMPLES_THREADS,   /* Those with a state, and no others. */
};

/* Each pid has two bits. */
enum pid_state {
    PID_IGNORED,
    PID_SAMPLED,
    PID_BEFORE_EXEC,
    PID_STATE_MASK,
    PIDS_IN_WORD = 16,
};

/* The one value of a map that both sides have in memory. */
struct bpf_control {
    /* The sampler sets these. */
    __u32 scope;         /* An enum bpf_scope. */
    __u32 copy_limit;    /* Of one stack, in bytes. 0 for no copy. */
    __u32 longest_chain; /* 0 for no chain. */

    /* The program sets these. */
    __u32 namespace_level; /* Of the sampler's pid namespace, in which all pids are given. */
    __u64 namespace_address;
    __u64 lost_count, scaled_count;

    __u32 pid_states[MOST_LINUX_PIDS / PIDS_IN_WORD];
};

static inline __u32 *word_of_pid(struct bpf_control *control, __u32 pid)
{
    return &control->pid_states[pid % MOST_LINUX_PIDS / PIDS_IN_WORD];
}

static inline __u32 shift_of_pid(__u32 pid)
{
    return pid % PIDS_IN_WORD * 2;
}

static inline enum pid_state state_in_word(__u32 word, __u32 pid)
{
    return word >> shift_of_pid(pid) & PID_STATE_MASK;
}

/* An event's link to the program carries its index, and a budget in bytes for each sample. */
enum {
    COOKIE_BUDGET_SHIFT = 32
};

/* ---- The messages of the ring buffer. A sample follows the pieces of its stacks. ---- */

enum bpf_message_type {
    MESSAGE_PIECE,
    MESSAGE_SAMPLE
};

struct bpf_message {
    __u32 sample_number; /* Each processor counts its own. */
    __u16 cpu;
    __u16 type; /* An enum bpf_message_type. */
};

struct bpf_piece {
    struct bpf_message message;
    __u64 is_cut; /* A limit has kept out part of the sample's stacks. */
    __u64 address;
    __u8 bytes[LARGEST_PIECE];
};

/* Its chain follows it: the kernel's frames, and then the user's. */
struct bpf_sample {
    struct bpf_message message;
    __u64 time, period, ip;
    __u32 pid, tid;
    __u32 event_index;
    __u16 is_in_kernel;
    __u16 word_size; /* Of the user's registers. 0 if there are none. */
    __u64 registers[SAVED_REGISTERS];
    __u32 kernel_frame_count, user_frame_count;
};

#endif
