/* A running total of the heap that something holds, which any thread may add to or read. */
#ifndef UNSPOOL_BASE_HEAP_COUNT_H
#define UNSPOOL_BASE_HEAP_COUNT_H

#include <stdatomic.h>
#include <stddef.h>

/* A zeroed one is zero. */
struct heap_count {
    atomic_size_t bytes;
};

static inline void heap_count_add(struct heap_count *count, size_t bytes)
{
    atomic_fetch_add_explicit(&count->bytes, bytes, memory_order_relaxed);
}

static inline void heap_count_set(struct heap_count *count, size_t bytes)
{
    atomic_store_explicit(&count->bytes, bytes, memory_order_relaxed);
}

static inline size_t heap_count_get(const struct heap_count *count)
{
    return atomic_load_explicit(&count->bytes, memory_order_relaxed);
}

#endif
