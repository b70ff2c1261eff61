/* Finding where a thread was before a signal moved it to its signal stack. */
#ifndef UNSPOOL_SAMPLER_BPF_PROGRAM_SIGNALS_H
#define UNSPOOL_SAMPLER_BPF_PROGRAM_SIGNALS_H

#include "sampler/bpf/program/kernel.h"

enum {
    /* The vector registers lie above the context, and their size depends on the processor. */
    MOST_SEARCHED_BYTES = 32 << 10,
    CONTEXT_ALIGNMENT = 16,
#ifdef __TARGET_ARCH_x86
    SP_FROM_UC_STACK = 24 + 15 * 8,
#else
    SP_FROM_UC_STACK = 160 + 32 * 8,
#endif
};

struct context_search {
    __u64 stack_start, stack_size, lowest;
    __u64 *interrupted_sp;
};

/* A ucontext's uc_stack describes the very stack that it lies on. */
static long try_64_bit_context(__u32 index, struct context_search *search)
{
    __u64 top = search->stack_start + search->stack_size;
    __u64 address = (top & -CONTEXT_ALIGNMENT) - ((__u64)index + 1) * CONTEXT_ALIGNMENT;
    if (address < search->lowest)
        return 1;
    if (read_user_word(address) != search->stack_start ||
        read_user_word(address + 16) != search->stack_size)
        return 0;
    __u64 sp = read_user_word(address + SP_FROM_UC_STACK);
    if (sp - search->stack_start <= search->stack_size)
        return 0; /* It is the context of a nested signal, or a stale one. */
    *search->interrupted_sp = sp;
    return 1;
}

#ifdef __TARGET_ARCH_x86
enum {
    CONTEXT_SP,
    CS_WORD = 8,
    SP_AGAIN = 10,
    SS_WORD,
    CONTEXT_WORDS,
    USER_CS = 0x23,
    USER_SS = 0x2b,
};

/* x86's older kind of frame has no uc_stack, but both kinds have the segments, and sp twice. */
static inline bool is_32_bit_context(const __u32 *words,
                                     __attribute__((unused)) const struct context_search *search)
{
    return (__u16)words[CS_WORD] == USER_CS && (__u16)words[SS_WORD] == USER_SS &&
           words[CONTEXT_SP] == words[SP_AGAIN];
}
#else
enum {
    UC_FLAGS,
    SS_SP = 2,
    SS_SIZE = 4,
    CONTEXT_SP = 21,
    CONTEXT_WORDS,
    OLD_FRAME_MARK = 0x5ac3c35a,
};

/* Arm's older kind of frame has no uc_stack, but a mark in uc_flags. */
static inline bool is_32_bit_context(const __u32 *words, const struct context_search *search)
{
    return words[UC_FLAGS] == OLD_FRAME_MARK ||
           (words[SS_SP] == search->stack_start && words[SS_SIZE] == search->stack_size);
}
#endif

static long try_32_bit_context(__u32 index, struct context_search *search)
{
    __u32 words[CONTEXT_WORDS];
    __u64 top = search->stack_start + search->stack_size;
    __u64 address = (top & -sizeof *words) - sizeof words - (__u64)index * sizeof *words;
    if (address < search->lowest)
        return 1;
    bpf_probe_read_user(words, sizeof words, (const void *)address);
    if (!is_32_bit_context(words, search) ||
        words[CONTEXT_SP] - search->stack_start <= search->stack_size)
        return 0;
    *search->interrupted_sp = words[CONTEXT_SP];
    return 1;
}

/*
 * Moves `*sp` from the signal stack to where the signal came. There may be no signal: a program can
 * leave an array on its own stack registered after the array's function has returned.
 */
static inline void leave_signal_stack(struct task_struct *task, __u32 word_size, __u64 *sp)
{
    struct context_search search = {task->sas_ss_sp, task->sas_ss_size, *sp, NULL};
    search.interrupted_sp = sp;
    if (word_size == 8)
        bpf_loop(MOST_SEARCHED_BYTES / CONTEXT_ALIGNMENT, try_64_bit_context, &search, 0);
    else
        bpf_loop(MOST_SEARCHED_BYTES / sizeof(__u32), try_32_bit_context, &search, 0);
}

#endif
