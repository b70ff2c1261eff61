/* What the BPF program and the sampler share. */
#ifndef UNSPOOL_SAMPLER_BPF_PROTOCOL_H
#define UNSPOOL_SAMPLER_BPF_PROTOCOL_H

#include <linux/types.h>

#include "sampler/wall/events.h"

enum {
    LARGEST_BPF_COPY = 8 << 20, /* Of one stack. */
    LONGEST_BPF_CHAIN = 1024,
    COPIED_PAGE = 4096, /* Memory is present or absent in steps of at least this size. */
    LARGEST_PIECE = 7 * COPIED_PAGE, /* A per-processor map's value holds under 32 KB. */
    MOST_TIMED_THREADS = 1 << 16,
    MOST_INTERPRETERS = 2048,
    MOST_LINUX_PIDS = 1 << 22,
    LONGEST_SYMBOL_TEXT = 1024,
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
    ORIG_AX = 15,
    SAVED_PC,
    CS,
    FLAGS,
    SAVED_SP,
    SS,
    SAVED_REGISTERS,
    NARROW_SP = SAVED_SP /* Of 32-bit code. */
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
    SAVED_REGISTERS,
    NARROW_SP = ARM_SP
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
    __u32 scope;             /* An enum bpf_scope. */
    __u32 copy_limit;        /* Of one stack, in bytes. 0 for no copy. */
    __u32 longest_chain;     /* 0 for no chain. */
    __u32 has_python;        /* Some process has run it. */
    __u32 tracks_processors; /* Mappings are known without perf events of the process's own. */
    __u32 wakes_at_exec;

    /* And these, to have waits measured. */
    __u32 shortest_kept_wait; /* Shorter waits are sampled, and each sample weighs this much. */
    __u64 start_time;         /* 0 until waits are measured. */
    __u64 stop_time;          /* 0 until they no longer are. */
    __u64 cgroup_id;          /* 0 for any cgroup. */
    __u32 needs_interrupt;    /* on_resume() is attached to the interrupt for deferred work. */

    /* The program sets these. */
    __u32 namespace_level; /* Of the sampler's pid namespace, in which all pids are given. */
    __u64 namespace_address;
    __u64 lost_count, scaled_count;
    __u64 untimed_count; /* Switches of threads that the map of timers had no room for. */
    char symbol_text[LONGEST_SYMBOL_TEXT];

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

/* ---- Waits ---- */

/*
 * Picks short waits by their length. Their time is laid end to end in stretches of
 * `shortest_kept_wait`, and each stretch has one point at a random place. A wait is kept if it
 * covers a point. Both numbers are in units of 2^-32 stretches.
 */
struct wait_sieve {
    __u64 distance; /* To the next point. */
    __u64 place;    /* Of that point, in its stretch. */
};

/* A thread's value in the map of timers. The key is the address of its task. */
struct thread_timer {
    __u64 since;    /* Its last switch, or its last sample if that came later. */
    __u64 run_time; /* From its last sample until `since`. */
    struct wait_sieve blocked, runnable;
    __u8 is_waiting, was_preempted;

    /* Of the present wait, once the thread has been woken. */
    __u64 woken_at, blocked_weight;
    __u64 waker, waker_exec_id; /* The address of the task, and how many execs it had made. */
};

/* The thread was blocked from `start` until `woken_at`, and then runnable until `end`. */
struct bpf_wait {
    __u64 task; /* Its address. */
    __u64 start, woken_at, end;
    __u64 blocked_weight, runnable_weight; /* 0 for a part that was not kept. */
    __u64 is_waker_stale; /* The waker has made an exec since, so its mappings are gone. */
};

/* ---- The messages of the ring buffer. A sample follows the pieces of its stacks. ---- */

enum bpf_message_type {
    MESSAGE_PIECE,
    MESSAGE_SAMPLE,
    MESSAGE_WAIT,  /* One that has ended. */
    MESSAGE_WAKER, /* The thread that woke `wait.task`. That one's message follows once it runs. */
    /* These two come from the iterator over tasks, not from the buffer. */
    MESSAGE_OPEN_WAIT,
    MESSAGE_RUNNING,
};

/* Where in the kernel a sample is taken. */
enum bpf_hook {
    HOOK_COUNTER,
    HOOK_SWITCH,
    HOOK_WAKING,
    HOOK_LISTING,
    HOOKS,
};

struct bpf_message {
    __u32 sample_number; /* Each hook of each processor counts its own. */
    __u16 cpu;
    __u8 hook; /* An enum bpf_hook. */
    __u8 type; /* An enum bpf_message_type. */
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
    union {
        __u64 run_time; /* Of WALL_RUNNING: the thread's time on a processor since its last. */
        struct bpf_wait wait;
    };
    char name[16]; /* Of a waker that is not itself sampled. Otherwise empty. */
};

static inline __u64 user_sp(const struct bpf_sample *sample)
{
    return sample->word_size == 4 ? (__u32)sample->registers[NARROW_SP]
                                  : sample->registers[SAVED_SP];
}

#endif
