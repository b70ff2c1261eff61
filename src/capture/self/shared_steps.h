/*
 * One cache of steps for all threads and signal handlers, with no lock.
 *
 * An entry is a step and a seal, which mixes the step, its address, the identity of the library
 * there and the generation of its page. So an entry that is torn, or whose code has gone, is a
 * miss.
 */
#ifndef UNSPOOL_CAPTURE_SELF_SHARED_STEPS_H
#define UNSPOOL_CAPTURE_SELF_SHARED_STEPS_H

#include "unwind/cache.h"

enum {
    FIRST_WAY_SIZE = 1 << 15,
    SECOND_WAY_SIZE = 1 << 14,
    GENERATION_COUNT = 1 << 12,
    GENERATION_SHIFT = 12,
};

struct shared_entry {
    _Atomic uint64_t step, seal;
};

/* A zeroed one is empty. */
struct shared_steps {
    /* Return addresses, by their low bits alone: a hash would lengthen each step of a walk. */
    struct shared_entry first_way[FIRST_WAY_SIZE];
    /* Those that collide there, and interrupted pcs. */
    struct shared_entry second_way[SECOND_WAY_SIZE];
    _Atomic uint32_t generations[GENERATION_COUNT];
};

union step_bits {
    uint64_t bits;
    struct step step;
};

/* `identity` is even, and 0 for code that cannot be unloaded unannounced. */
static inline uint64_t salt_of(const struct shared_steps *steps, uint64_t address,
                               unspool_address_kind kind, uint64_t identity)
{
    uint64_t page = (address - kind) >> GENERATION_SHIFT;
    uint64_t generation =
        atomic_load_explicit(&steps->generations[page % GENERATION_COUNT], memory_order_acquire);
    return identity + kind + 2 * generation;
}

static inline uint64_t seal_of(uint64_t address, uint64_t bits, uint64_t salt)
{
    return address ^ (bits ^ salt << 32 ^ salt >> 32) * 0x9e3779b97f4a7c15;
}

static inline size_t second_slot(uint64_t address)
{
    return (size_t)(address * 0x9e3779b97f4a7c15 >> 40) % SECOND_WAY_SIZE;
}

static inline bool entry_holds(const struct shared_entry *entry, uint64_t address, uint64_t salt,
                               uint64_t *bits)
{
    *bits = atomic_load_explicit(&entry->step, memory_order_relaxed);
    return atomic_load_explicit(&entry->seal, memory_order_relaxed) ==
           seal_of(address, *bits, salt);
}

/* Gives 0, which is no step, for a miss. */
static ALWAYS_INLINE uint64_t recall_step(const struct shared_steps *steps, uint64_t address,
                                          unspool_address_kind kind, uint64_t salt)
{
    uint64_t bits;
    if (kind == UNSPOOL_ADDRESS_RETURN &&
        (LIKELY(entry_holds(&steps->first_way[address % FIRST_WAY_SIZE], address, salt, &bits)) ||
         !bits))
        return bits;
    return entry_holds(&steps->second_way[second_slot(address)], address, salt, &bits) ? bits : 0;
}

static inline void fill_entry(struct shared_entry *entry, uint64_t bits, uint64_t seal)
{
    atomic_store_explicit(&entry->step, bits, memory_order_relaxed);
    atomic_store_explicit(&entry->seal, seal, memory_order_relaxed);
}

/* `salt` must be from before the step was looked up. Rivals for a slot all end up in both ways. */
static inline void remember_step(struct shared_steps *steps, uint64_t address,
                                 unspool_address_kind kind, uint64_t salt, struct step step)
{
    uint64_t bits = (union step_bits){.step = step}.bits, seal = seal_of(address, bits, salt);
    struct shared_entry *first = &steps->first_way[address % FIRST_WAY_SIZE];
    if (kind == UNSPOOL_ADDRESS_PC || atomic_load_explicit(&first->step, memory_order_relaxed))
        fill_entry(&steps->second_way[second_slot(address)], bits, seal);
    if (kind == UNSPOOL_ADDRESS_RETURN)
        fill_entry(first, bits, seal);
}

/* After the code between two addresses has changed. */
static inline void forget_steps(struct shared_steps *steps, uint64_t start, uint64_t end)
{
    uint64_t first = start >> GENERATION_SHIFT, last = (end - 1) >> GENERATION_SHIFT;
    for (uint64_t page = first; page <= last && page - first < GENERATION_COUNT; page++)
        atomic_fetch_add_explicit(&steps->generations[page % GENERATION_COUNT], 1,
                                  memory_order_release);
}

#endif
