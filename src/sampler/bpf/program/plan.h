/* Choosing which memory to copy: each of a thread's stacks, from its sp to its top. */
#ifndef UNSPOOL_SAMPLER_BPF_PROGRAM_PLAN_H
#define UNSPOOL_SAMPLER_BPF_PROGRAM_PLAN_H

#include "sampler/bpf/program/go.h"
#include "sampler/bpf/program/signals.h"

enum {
    RED_ZONE = 128,             /* A function may keep saved registers this far below sp. */
    MAIN_STACK_ROOM = 8 << 20,  /* By default, nothing else is mapped this near the first stack. */
    MAIN_STACK_GAP = 128 << 20, /* This near, other mappings are rare but for 32-bit processes. */
    SHALLOW_STACK = 32 << 10,   /* Copying this much is cheaper than asking for the mapping. */
    UNBOUNDED_COPY = 256 << 10, /* For a stack in the heap, whose top nothing tells. */
};

enum region_role {
    SIGNAL_STACK,
    THREAD_STACK,
    GOROUTINE_STACK,
    CURRENT_G,
    GOROUTINE_G,
    THREAD_M,
    ROLES,
};

struct plan {
    struct {
        __u64 start, end;
    } regions[ROLES];
    __u64 size, limit;
    __u64 sp, mapping_end;
    struct go_thread go;
    bool is_cut;
};

static __always_inline void plan_region(struct plan *plan, enum region_role role, __u64 start,
                                        __u64 end)
{
    plan->regions[role].start = start & -8ULL;
    plan->regions[role].end = (end + 7) & -8ULL;
    plan->size += end - start;
}

static __always_inline void plan_stack(struct plan *plan, enum region_role role, __u64 sp,
                                       __u64 top)
{
    if (sp < RED_ZONE || top < sp)
        return;
    plan->is_cut |= top - sp > plan->limit;
    plan_region(plan, role, sp - RED_ZONE, top - sp > plan->limit ? sp + plan->limit : top);
}

static long note_mapping(__attribute__((unused)) struct task_struct *task,
                         struct vm_area_struct *mapping, __u64 **end)
{
    **end = mapping->vm_end;
    return 0;
}

/* Gives 0 if there is no stack at `sp`. */
static __always_inline __u64 find_top(struct task_struct *task, struct plan *plan, __u64 sp)
{
    struct mm_struct *mm = task->mm;
    __u64 main_top = mm->start_stack + 16;
    if (main_top - sp <= MAIN_STACK_ROOM)
        return main_top;

    /* glibc and bionic keep a thread's id just above its stack, and tell the kernel where. */
    __u64 thread_id = (__u64)BPF_CORE_READ(task, clear_child_tid);
    if (thread_id - sp <= SHALLOW_STACK)
        return thread_id;

    /* The search is refused while a thread of the process changes its mappings. */
    __u64 *mapping_end = &plan->mapping_end;
    long status = bpf_find_vma(task, sp, note_mapping, &mapping_end, 0);
    if (status && thread_id - sp <= LARGEST_BPF_COPY)
        return thread_id;
    /* The first stack's mapping grows only when it is touched, so sp may be below it. */
    if (main_top - sp < (status ? MAIN_STACK_GAP : *mapping_end - sp))
        return main_top;
    if (status && status != -KERNEL_EBUSY)
        return 0;
    __u64 rest = status ? -1ULL : *mapping_end - sp;
    if (!status && thread_id - sp < rest)
        return thread_id;
    bool is_in_heap = sp >= mm->start_brk && sp < mm->brk;
    if (rest <= (is_in_heap ? UNBOUNDED_COPY : LARGEST_BPF_COPY))
        return sp + rest;
    plan->is_cut = true;
    return sp + UNBOUNDED_COPY;
}

/* Adds the goroutine's stack, and the structs by which a walk gets there. Moves to g0's stack. */
static __always_inline void plan_goroutine(struct plan *plan)
{
    const struct go_thread *go = &plan->go;
    __u64 bottom = read_user_word(go->goroutine + G_STACK_BOTTOM);
    __u64 top = read_user_word(go->goroutine + G_STACK_TOP);
    /* Not every switch saves the goroutine's sp, so away from its stack, all of that is taken. */
    bool is_on_it = plan->sp >= bottom && plan->sp < top;
    plan_stack(plan, GOROUTINE_STACK, is_on_it ? plan->sp : bottom, top);
    if (is_on_it)
        plan->sp = read_user_word(go->system + G_SAVED_SP);
    plan_region(plan, CURRENT_G, go->current, go->current + G_READ_SIZE);
    plan_region(plan, GOROUTINE_G, go->goroutine, go->goroutine + G_READ_SIZE);
    plan_region(plan, THREAD_M, go->thread, go->thread + M_LAST_CANDIDATE + 8);
}

/* Without cgo, a thread's own stack lies in Go's heap. Gives 0 for any other. */
static __always_inline __u64 top_of_heap_stack(struct task_struct *task, const struct plan *plan)
{
    if (!plan->go.thread || BPF_CORE_READ(task, clear_child_tid) ||
        task->mm->start_stack - plan->sp < MAIN_STACK_GAP)
        return 0;
    __u64 top = read_user_word(plan->go.system + G_STACK_TOP);
    return top - plan->sp <= top - read_user_word(plan->go.system + G_STACK_BOTTOM) ? top : 0;
}

static __always_inline void make_plan(struct task_struct *task, const struct bpf_sample *sample,
                                      __u64 sp, __u64 limit, struct plan *plan)
{
    *plan = (struct plan){.limit = limit, .sp = sp};
    if (sp - task->sas_ss_sp < task->sas_ss_size) {
        plan_stack(plan, SIGNAL_STACK, sp, task->sas_ss_sp + task->sas_ss_size);
        leave_signal_stack(task, sample->word_size, &plan->sp);
    }
    find_go_thread(task, sample, &plan->go);
    if (plan->go.goroutine)
        plan_goroutine(plan);
    __u64 top = top_of_heap_stack(task, plan);
    if (plan->sp)
        plan_stack(plan, THREAD_STACK, plan->sp, top ? top : find_top(task, plan, plan->sp));
}

#endif
