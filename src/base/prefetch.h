/* Asking the processor to fetch memory that will soon be read. Any address is safe. */
#ifndef UNSPOOL_BASE_PREFETCH_H
#define UNSPOOL_BASE_PREFETCH_H

#include "base/cursor.h"

static inline void prefetch(const void *address)
{
    __builtin_prefetch(address);
    /* Without this, GCC takes a function that only prefetches for pure, and drops its calls. */
    __asm__ volatile("");
}

static inline void prefetch_bytes(struct bytes bytes)
{
    for (size_t i = 0; i < bytes.size; i += CACHE_LINE)
        prefetch(bytes.data + i);
}

#endif
