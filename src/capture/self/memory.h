/* Reading this process's memory without a fault. All of it is signal-safe, and keeps errno. */
#ifndef UNSPOOL_CAPTURE_SELF_MEMORY_H
#define UNSPOOL_CAPTURE_SELF_MEMORY_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/compiler.h"

enum {
    PROBED_PAGE = 4096, /* No supported processor has smaller ones. */
};

/* Addresses that are known to be readable. */
struct window {
    uintptr_t low, high;
};

/* The part of a thread's own stack that has been probed. It lasts as long as the thread. */
struct thread_stack {
    atomic_uintptr_t low, high;
    atomic_uintptr_t floor; /* A page below it that cannot be read, or 0. */
};

/* glibc allocates on first use in any other model. musl never does, and refuses this one in dlopen.
 */
#if defined(__GLIBC__)
#define SIGNAL_SAFE_TLS _Thread_local __attribute__((tls_model("initial-exec")))
#else
#define SIGNAL_SAFE_TLS _Thread_local
#endif

extern SIGNAL_SAFE_TLS struct thread_stack us_thread_stack;

static inline bool window_holds(struct window window, uint64_t address, size_t size)
{
    return address >= window.low && address < window.high && size <= window.high - address;
}

static inline struct window known_thread_stack(void)
{
    uintptr_t low = atomic_load_explicit(&us_thread_stack.low, memory_order_acquire);
    return (struct window){
        low, low ? atomic_load_explicit(&us_thread_stack.high, memory_order_relaxed) : 0};
}

static inline const void *pointer_to(uint64_t address)
{
    return (const void *)(uintptr_t)address; /* NOLINT(performance-no-int-to-ptr) */
}

/* The thread's stack, if `sp` lies in it, or else nothing. `main_top` is in the first thread's. */
struct window us_thread_stack_from(uint64_t sp, uintptr_t main_top);

/* Asks the kernel, once for each page. */
bool us_is_readable(uint64_t address, size_t size);

/* For readable memory that a sanitizer may object to. */
void us_copy_readable(uint64_t address, void *out, size_t size);

/* For a string, which may be NULL. A sanitizer cannot see the lock that guards the loader's. */
void us_copy_text(char *out, size_t capacity, const volatile char *text);

/* Checks, and then copies. */
bool us_probe_and_copy(uint64_t address, void *out, size_t size);

#endif
