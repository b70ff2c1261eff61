/* Reading this process's memory without a fault. All of it is signal-safe, and keeps errno. */
#ifndef UNSPOOL_SELF_MEMORY_H
#define UNSPOOL_SELF_MEMORY_H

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

static inline bool window_holds(struct window window, uint64_t address, size_t size)
{
    return address >= window.low && address < window.high && size <= window.high - address;
}

static inline const void *pointer_to(uint64_t address)
{
    return (const void *)(uintptr_t)address; /* NOLINT(performance-no-int-to-ptr) */
}

/* Asks the kernel. */
bool us_is_readable(uint64_t address, size_t size);

/* For readable memory that a sanitizer may object to. */
void us_copy_readable(uint64_t address, void *out, size_t size);

/* For a string, which may be NULL. A sanitizer cannot see the lock that guards the loader's. */
void us_copy_text(char *out, size_t capacity, const volatile char *text);

/* Checks, and then copies. */
bool us_probe_and_copy(uint64_t address, void *out, size_t size);

#endif
