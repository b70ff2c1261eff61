/* The kernel's fields that the program reads. libbpf finds their offsets when it loads it. */
#ifndef UNSPOOL_SAMPLER_BPF_PROGRAM_KERNEL_H
#define UNSPOOL_SAMPLER_BPF_PROGRAM_KERNEL_H

#include <stdbool.h>

#include <linux/bpf.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#include "sampler/bpf/protocol.h"

enum {
    PF_IO_WORKER = 0x10,
    PF_KTHREAD = 0x200000,
    KERNEL_EBUSY = 16,
};

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct upid {
    int nr;
    struct pid_namespace *ns;
};

struct pid {
    unsigned level;
    struct upid numbers[1];
};

struct mm_struct {
    unsigned long start_brk, brk, start_stack;
};

struct vm_area_struct {
    unsigned long vm_end;
};

struct thread_struct {
#ifdef __TARGET_ARCH_x86
    unsigned long fsbase;
#else
    struct {
        unsigned long tp_value;
    } uw;
#endif
};

struct task_struct {
    unsigned flags;
    struct mm_struct *mm;
    struct task_struct *group_leader;
    struct pid *thread_pid;
    int *clear_child_tid;
    struct perf_event_context *perf_event_ctxp;
    unsigned long sas_ss_sp, sas_ss_size;
    struct thread_struct thread;
};

/* libbpf ignores the suffix. Until 6.2, software events had the second of two contexts. */
struct task_struct___before_6_2 {
    struct perf_event_context *perf_event_ctxp[2];
};

#pragma clang attribute pop

/* The context of a perf event's program. The kernel's own header needs the target's compiler. */
struct bpf_perf_event_data {
    __u64 regs[SAVED_REGISTERS];
    __u64 sample_period;
};

static inline bool has_perf_events(struct task_struct *task)
{
    if (bpf_core_field_exists(task->perf_event_ctxp))
        return BPF_CORE_READ(task, perf_event_ctxp) != NULL;
    return BPF_CORE_READ((struct task_struct___before_6_2 *)task, perf_event_ctxp[1]) != NULL;
}

/* Gives 0 if the word is not in memory. */
static inline __u64 read_user_word(__u64 address)
{
    __u64 word;
    bpf_probe_read_user(&word, sizeof word, (const void *)address);
    return word;
}

#endif
