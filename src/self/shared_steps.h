/*
 * One cache of steps for all threads and signal handlers, with no lock.
 *
 * An entry is sealed with its address and a salt, which stands for the code that lay there. When
 * that code goes, walks use another salt, so nothing needs to be found and cleared.
 */
#ifndef UNSPOOL_SELF_SHARED_STEPS_H
#define UNSPOOL_SELF_SHARED_STEPS_H

#include "base/map.h"
#include "base/stamp.h"
#include "unwind/cache.h"

enum {
    SEALED_STEP_COUNT = 1 << 15,
    QUICK_STEP_COUNT = 1 << 15,
};

/* A zeroed one is empty. An entry lies in its slot, or in the other one of that pair. */
struct shared_steps {
    /* The simplest steps again, each in a word, by the low bits of a return address. */
    _Alignas(16) _Atomic uint64_t quick[QUICK_STEP_COUNT];
    /* The seal covers the step too, so an entry that is half written is a miss. */
    struct sealed_step {
        _Atomic uint64_t step, seal;
    } sealed[SEALED_STEP_COUNT];
};

static inline uint64_t load_relaxed(const _Atomic uint64_t *word)
{
    return atomic_load_explicit(word, memory_order_relaxed);
}

static inline void store_relaxed(_Atomic uint64_t *word, uint64_t value)
{
    atomic_store_explicit(word, value, memory_order_relaxed);
}

static inline void raise_to(atomic_size_t *count, size_t least)
{
    size_t now = atomic_load(count);
    while (now < least && !atomic_compare_exchange_weak(count, &now, least))
        continue;
}

static inline void renew_salt(_Atomic uint64_t *salt)
{
    atomic_store(salt, hash_mix(hash_mix(us_new_stamp())));
}

/* ---- Steps of any kind. The salt includes the kind of address. ---- */

static inline uint64_t seal_of(uint64_t address, uint64_t bits, uint64_t salt)
{
    return address ^ hash_mix(bits ^ salt);
}

static inline size_t sealed_slot(uint64_t address)
{
    return (size_t)(address * 0x9e3779b97f4a7c15 >> 40) % SEALED_STEP_COUNT;
}

/* Gives 0, which is no step, for a miss. */
static inline uint64_t recall_step(const struct shared_steps *steps, uint64_t address,
                                   uint64_t salt)
{
    for (size_t way = 0; way < 2; way++) {
        const struct sealed_step *entry = &steps->sealed[sealed_slot(address) ^ way];
        uint64_t bits = load_relaxed(&entry->step);
        if (load_relaxed(&entry->seal) == seal_of(address, bits, salt))
            return bits;
    }
    return 0;
}

static inline void remember_step(struct shared_steps *steps, uint64_t address, uint64_t salt,
                                 uint64_t bits)
{
    struct sealed_step *entry = &steps->sealed[sealed_slot(address)],
                       *other = &steps->sealed[sealed_slot(address) ^ 1];
    if (load_relaxed(&entry->step)) {
        store_relaxed(&other->step, load_relaxed(&entry->step));
        store_relaxed(&other->seal, load_relaxed(&entry->seal));
    }
    store_relaxed(&entry->step, bits);
    store_relaxed(&entry->seal, seal_of(address, bits, salt));
}

/*
 * ---- Quick steps ----
 *
 * From the lowest bit: 16 for the return address's offset from the base, 8 for how far below it fp
 * is saved (0 if it is not), 8 for how many words above it the CFA lies, and 32 for the seal. The
 * method and the base are part of the salt, so that one comparison checks them too.
 */

#define QUICK_FP_BITS UINT64_C(0xff0000)

/* The table is as dense as the code, to need few pages, and no hash lengthens a step. */
static inline size_t quick_slot(uint64_t address)
{
    return (size_t)(address / sizeof(uint64_t)) % QUICK_STEP_COUNT;
}

/* Near addresses differ only in low bits, so the method and base must change high bits too. */
static inline uint32_t quick_salt(uint64_t salt, uint8_t method, enum step_kind base)
{
    return (uint32_t)(salt >> 32) ^ ((uint32_t)method << 1 | base) * 0x9e3779b1U;
}

/* The quick salt that an entry was made with, if it was made for this address. */
static inline uint32_t salt_of_quick_step(uint64_t entry, uint64_t address)
{
    return (uint32_t)((entry ^ address * 0x61c88647) >> 32);
}

/* False if the step has no quick form. On x86, that needs the CFA just above the return slot. */
static inline bool remember_quick_step(struct shared_steps *steps, uint64_t address, uint64_t salt,
                                       struct step step, bool has_link_register)
{
    int below = step.return_offset - step.fp_offset, above = step.cfa_offset - step.return_offset;
    int word = sizeof(uintptr_t);
    if (step.kind > STEP_FROM_FP || step.fp_offset < 0 || below < 0 || below > UINT8_MAX ||
        above < word || above % word || above / word > (has_link_register ? UINT8_MAX : 1))
        return false;
    uint32_t seal = salt_of_quick_step(0, address) ^ quick_salt(salt, step.method, step.kind);
    uint64_t entry = (uint64_t)seal << 32 | (uint64_t)(above / word) << 24 | (uint64_t)below << 16 |
                     (uint64_t)step.return_offset;
    _Atomic uint64_t *slot = &steps->quick[quick_slot(address)],
                     *other = &steps->quick[quick_slot(address) ^ 1];
    uint64_t rival = load_relaxed(slot);
    if (rival != entry && load_relaxed(other) != entry) {
        if (rival)
            store_relaxed(other, rival);
        store_relaxed(slot, entry);
    }
    return true;
}

#endif
