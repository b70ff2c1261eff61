/* The registers of the processor that this runs on. */
#ifndef UNSPOOL_SELF_MACHINE_H
#define UNSPOOL_SELF_MACHINE_H

#include <unspool/unwind.h>

#include "base/compiler.h"

/* What a call preserves, in the order of NATIVE_SAVED: pc, sp and fp, and then the others. */
struct saved_registers {
    uintptr_t values[14];
};

/* SAVE_REGISTERS stores them at %1, and may change %0. */
#if defined(__x86_64__)
#define NATIVE_ARCH UNSPOOL_ARCH_X86_64
#if defined(_WIN32)
#define NATIVE_SAVED                      \
    {                                     \
        16, 7, 6, 3, 12, 13, 14, 15, 4, 5 \
    }
#define SAVE_RSI_AND_RDI "mov %%rsi, 64(%1); mov %%rdi, 72(%1);"
#else
#define NATIVE_SAVED                \
    {                               \
        16, 7, 6, 3, 12, 13, 14, 15 \
    }
#define SAVE_RSI_AND_RDI ""
#endif
#define SAVE_REGISTERS                                                           \
    "mov %%rsp, 8(%1); mov %%rbp, 16(%1); mov %%rbx, 24(%1); mov %%r12, 32(%1);" \
    "mov %%r13, 40(%1); mov %%r14, 48(%1); mov %%r15, 56(%1);" SAVE_RSI_AND_RDI  \
    "lea 1f(%%rip), %0; 1: mov %0, (%1)"
#elif defined(__i386__)
#define NATIVE_ARCH UNSPOOL_ARCH_X86
#define NATIVE_SAVED     \
    {                    \
        8, 4, 5, 3, 6, 7 \
    }
#define SAVE_REGISTERS "mov %%ebp, 8(%1); mov %%ebx, 12(%1); mov %%esi, 16(%1); mov %%edi, 20(%1)"
#elif defined(__aarch64__)
#define NATIVE_ARCH UNSPOOL_ARCH_AARCH64
#define NATIVE_SAVED                                       \
    {                                                      \
        32, 31, 29, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28 \
    }
#define SAVE_REGISTERS                                                                    \
    "mov %0, sp; stp %0, x29, [%1, 8]; stp x19, x20, [%1, 24]; stp x21, x22, [%1, 40];"   \
    "stp x23, x24, [%1, 56]; stp x25, x26, [%1, 72]; stp x27, x28, [%1, 88]; adr %0, 1f;" \
    "1: str %0, [%1]"
#elif defined(__arm__)
#define NATIVE_ARCH UNSPOOL_ARCH_ARM
#define NATIVE_SAVED                     \
    {                                    \
        15, 13, 7, 4, 5, 6, 8, 9, 10, 11 \
    }
#define SAVE_REGISTERS                                                        \
    "str r7, [%1, #8]; add %0, %1, #12; stm %0, {r4-r6, r8-r11}; mov %0, sp;" \
    "str %0, [%1, #4]; mov %0, pc; str %0, [%1]; nop"
#else
#error "Backtraces need a supported processor: configure with -DUNSPOOL_WITH_SELF=OFF"
#endif

#define NATIVE_HAS_LINK_REGISTER \
    (NATIVE_ARCH == UNSPOOL_ARCH_AARCH64 || NATIVE_ARCH == UNSPOOL_ARCH_ARM)

/* x86 cannot read its pc but by a call, so the callee stores the pc and the sp of that call. */
void us_save_call_site(struct saved_registers *saved);

/* Saves the registers of the function that inlines this. The pc can pass for a return address. */
static ALWAYS_INLINE void save_registers(struct saved_registers *saved)
{
    uintptr_t scratch;
#if defined(__i386__)
    us_save_call_site(saved);
#endif
    __asm__ volatile(SAVE_REGISTERS : "=&r"(scratch) : "r"(saved->values) : "memory");
}

void us_take_saved_registers(const struct saved_registers *saved, unspool_registers *registers);

/* Of a ucontext_t, or on Windows a CONTEXT. */
void us_take_context(const void *context, unspool_registers *registers);

/* Whether the context is of a fault in fetching its own instruction. */
bool us_is_fetch_fault(const void *context);

/* The bits of a return address that are address. */
uint64_t us_native_address_mask(void);

#endif
