/* A runtime's one way to read its process, whether that is sampled, stopped or in a core. */
#ifndef UNSPOOL_RUNTIMES_MEMORY_H
#define UNSPOOL_RUNTIMES_MEMORY_H

#include <unspool/unwind.h>

#include "base/cursor.h"

/* Either function may be NULL. */
struct runtime_memory {
    /* As it was at the stack's instant: a sample's copies, or all of a stopped process or core. */
    unspool_read_fn *read_exact;
    /* The sampled process as it is now, which may be much later. It fails after an exit or exec. */
    unspool_read_fn *read_later;
    void *context;
};

enum memory_age {
    MEMORY_ABSENT,
    MEMORY_LATER,
    MEMORY_EXACT,
};

/* Reads all of the bytes from one of the two, or else fills `out` with zeros. */
static inline enum memory_age runtime_read(const struct runtime_memory *memory, uint64_t address,
                                           void *out, size_t size)
{
    if (memory->read_exact && memory->read_exact(memory->context, address, out, size))
        return MEMORY_EXACT;
    if (memory->read_later && memory->read_later(memory->context, address, out, size))
        return MEMORY_LATER;
    memset(out, 0, size);
    return MEMORY_ABSENT;
}

/* A little-endian number of at most 8 bytes, of any age. 0 if it cannot be read. */
static inline uint64_t runtime_uint(const struct runtime_memory *memory, uint64_t address,
                                    size_t size)
{
    uint8_t bytes[sizeof(uint64_t)] = {0};
    runtime_read(memory, address, bytes, MIN(size, sizeof bytes));
    struct cursor cursor = cursor_over((struct bytes){bytes, sizeof bytes});
    return cursor_u64(&cursor);
}

static inline uint64_t runtime_word(const struct runtime_memory *memory, uint64_t address)
{
    return runtime_uint(memory, address, sizeof(uint64_t));
}

#endif
