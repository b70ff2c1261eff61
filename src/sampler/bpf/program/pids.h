/* Which tasks are sampled, by their pids in the sampler's own namespace. */
#ifndef UNSPOOL_SAMPLER_BPF_PROGRAM_PIDS_H
#define UNSPOOL_SAMPLER_BPF_PROGRAM_PIDS_H

#include "sampler/bpf/program/kernel.h"

#define NO_PID ((__u32)-1)

enum {
    DEEPEST_CGROUP = 32,
};

static inline struct upid *upid_at(struct pid *pid, __u32 level)
{
    return (void *)((char *)pid + bpf_core_field_offset(pid->numbers) +
                    (__u64)level * bpf_core_type_size(struct upid));
}

/* NO_PID for a task outside the namespace, or one so far through its exit that it has no pid. */
static inline __u32 tid_of(const struct bpf_control *control, struct task_struct *task)
{
    struct pid *pid = BPF_CORE_READ(task, thread_pid);
    struct upid *number = upid_at(pid, control->namespace_level);
    if (!pid || BPF_CORE_READ(pid, level) < control->namespace_level ||
        (__u64)BPF_CORE_READ(number, ns) != control->namespace_address)
        return NO_PID;
    return (__u32)BPF_CORE_READ(number, nr);
}

static inline __u32 pid_of(const struct bpf_control *control, struct task_struct *task)
{
    return tid_of(control, BPF_CORE_READ(task, group_leader));
}

static inline enum pid_state state_of(struct bpf_control *control, __u32 pid)
{
    return pid == NO_PID ? PID_IGNORED : state_in_word(*word_of_pid(control, pid), pid);
}

static inline void set_state(struct bpf_control *control, __u32 pid, enum pid_state state)
{
    if (pid == NO_PID || state == state_of(control, pid))
        return;
    __u32 shift = shift_of_pid(pid);
    __sync_fetch_and_and(word_of_pid(control, pid), ~((__u32)PID_STATE_MASK << shift));
    __sync_fetch_and_or(word_of_pid(control, pid), (__u32)state << shift);
}

/* Whether the task is in or below the chosen cgroup, if any, by the controller of perf events. */
static inline bool is_in_cgroup(const struct bpf_control *control, struct task_struct *task)
{
    if (!control->cgroup_id)
        return true;
    __u64 controller = bpf_core_enum_value(enum cgroup_subsys_id, perf_event_cgrp_id);
    struct css_set *set = BPF_CORE_READ(task, cgroups);
    struct cgroup_subsys_state *state;
    bpf_probe_read_kernel(&state, sizeof(void *),
                          (char *)set + bpf_core_field_offset(set->subsys) +
                              controller * sizeof(void *));
    for (int depth = 0; state && depth < DEEPEST_CGROUP; depth++) {
        if (BPF_CORE_READ(state, cgroup, kn, id) == control->cgroup_id)
            return true;
        state = BPF_CORE_READ(state, parent);
    }
    return false;
}

/* Returns false if the task is not sampled. A counter keeps to a cgroup by itself. */
static __always_inline bool identify(struct bpf_control *control, struct task_struct *task,
                                     __u32 *pid, __u32 *tid)
{
    *pid = pid_of(control, task);
    if (control->scope == SAMPLES_PROCESSES && state_of(control, *pid) != PID_SAMPLED)
        return false;
    *tid = tid_of(control, task);
    if (control->scope == SAMPLES_THREADS && state_of(control, *tid) != PID_SAMPLED)
        return false;
    return *pid != NO_PID && *tid != NO_PID;
}

#endif
