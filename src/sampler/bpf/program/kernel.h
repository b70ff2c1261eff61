/*
 * The kernel's fields that the program reads. libbpf finds their offsets when it loads it, among
 * the types that ../kernel_types.c lists.
 */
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
    TASK_DEAD = 0x80,
    TASK_WAKING = 0x200,
    INTERRUPT_MASK =
        0xff0100, /* Of the preemption count: in an NMI, or a hard or soft interrupt. */
};

enum cgroup_subsys_id {
    perf_event_cgrp_id,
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

struct kernfs_node {
    __u64 id;
};

struct cgroup {
    struct kernfs_node *kn;
};

struct cgroup_subsys_state {
    struct cgroup *cgroup;
    struct cgroup_subsys_state *parent;
};

struct css_set {
    struct cgroup_subsys_state *subsys[1];
};

struct task_struct {
#ifndef __TARGET_ARCH_x86
    struct thread_info {
        __u64 preempt_count;
    } thread_info;
#endif
    unsigned __state, flags; /* NOLINT(bugprone-reserved-identifier,cert-*) */
    __u8 on_cpu;             /* Its size differs from kernel to kernel. */
    int pid, tgid;           /* In the first namespace. */
    void *stack;
    __u64 start_time, self_exec_id;
    struct css_set *cgroups;
    struct mm_struct *mm;
    struct task_struct *group_leader, *real_parent;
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

struct bpf_iter_meta {
    struct seq_file *seq;
};

struct bpf_iter__task {
    struct bpf_iter_meta *meta;
    struct task_struct *task;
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

/* A kernel for one processor has no such field. */
static inline bool is_on_processor(struct task_struct *task)
{
    return bpf_core_field_exists(task->on_cpu) ? BPF_CORE_READ_BITFIELD_PROBED(task, on_cpu) != 0
                                               : (__u64)task == bpf_get_current_task();
}

/* Gives 0 if the word is not in memory. */
static inline __u64 read_user_word(__u64 address)
{
    __u64 word;
    bpf_probe_read_user(&word, sizeof word, (const void *)address);
    return word;
}

#endif
