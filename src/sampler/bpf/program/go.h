/* Finding the running goroutine of a Go program, from the thread's registers and TLS alone. */
#ifndef UNSPOOL_SAMPLER_BPF_PROGRAM_GO_H
#define UNSPOOL_SAMPLER_BPF_PROGRAM_GO_H

#include "sampler/bpf/program/kernel.h"
#include "unwind/go_runtime.h"

#ifdef __TARGET_ARCH_x86
enum {
    G_REGISTER = R14,
    FIRST_TLS_SLOT = -8,
    TLS_SLOT_STEP = -8
};
#define thread_pointer_of(task) BPF_CORE_READ(task, thread.fsbase)
#else
enum {
    G_REGISTER = X28,
    FIRST_TLS_SLOT = 16,
    TLS_SLOT_STEP = 8
};
#define thread_pointer_of(task) BPF_CORE_READ(task, thread.uw.tp_value)
#endif

enum {
    TLS_SLOTS = 16,
    LOWEST_POINTER = 1 << 16,
};

/* Addresses of the runtime's structs. */
struct go_thread {
    __u64 current;   /* The g whose stack is in use. */
    __u64 thread;    /* Its m, or 0 if this is not Go. */
    __u64 system;    /* m.g0, which stands for the thread's own stack. */
    __u64 goroutine; /* m.curg, or 0. */
};

/* A read that fails costs as much as thirty that succeed, so what is no pointer is not tried. */
static inline __u64 field_of(__u64 pointer, __u64 offset)
{
    return pointer >= LOWEST_POINTER && pointer % 8 == 0 && pointer >> 48 == 0
               ? read_user_word(pointer + offset)
               : 0;
}

struct go_search {
    __u64 in_register, thread_pointer;
    struct go_thread *found;
};

/* C code and assembly may have put the register to other use, but TLS has the g too. */
static long try_goroutine(__u32 attempt, struct go_search *search)
{
    __u64 slot = search->thread_pointer + FIRST_TLS_SLOT + ((__u64)attempt - 1) * TLS_SLOT_STEP;
    __u64 current = attempt ? field_of(slot, 0) : search->in_register;
    __u64 thread = field_of(current, G_THREAD), system = field_of(thread, M_SYSTEM_GOROUTINE);
    if (!system || field_of(system, G_THREAD) != thread)
        return 0;
    *search->found = (struct go_thread){current, thread, system, 0};
    return 1;
}

static long try_field_of_thread(__u32 index, struct go_search *search)
{
    struct go_thread *found = search->found;
    __u64 goroutine = field_of(found->thread, M_FIRST_CANDIDATE + (__u64)index * 8);
    if (field_of(goroutine, G_THREAD) != found->thread ||
        field_of(goroutine, G_SAVED_SELF) != goroutine)
        return 0;
    found->goroutine = goroutine;
    return 1;
}

static inline void find_go_thread(struct task_struct *task, const struct bpf_sample *sample,
                                  struct go_thread *found)
{
    *found = (struct go_thread){0};
    /* Go gives every thread a signal stack, so other programs are spared the search. */
    if (!task->sas_ss_size || sample->word_size != 8)
        return;
    struct go_search search = {sample->registers[G_REGISTER], thread_pointer_of(task), found};
    bpf_loop(1 + TLS_SLOTS, try_goroutine, &search, 0);
    if (found->thread)
        bpf_loop((M_LAST_CANDIDATE - M_FIRST_CANDIDATE) / 8 + 1, try_field_of_thread, &search, 0);
}

#endif
