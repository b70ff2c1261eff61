/* A walker's memory of rules. What it answers follows from tables, never from a sample. */
#ifndef UNSPOOL_UNWIND_CACHE_H
#define UNSPOOL_UNWIND_CACHE_H

#include <stdatomic.h>

#include "unwind/lookup.h"
#include "unwind/space.h"

enum step_kind {
    STEP_FROM_SP,         /* The fast tier: the offsets count from sp, */
    STEP_FROM_FP,         /* or from fp. */
    STEP_CHECKED_FROM_SP, /* The same, but from no table, so the result needs a check. */
    STEP_CHECKED_FROM_FP,
    STEP_LEAF,         /* From sp, but the return address is still in the link register. */
    STEP_FULL,         /* Needs its whole row. */
    STEP_END,          /* `method` holds an unspool_end. */
    STEP_SWITCH,       /* Its callers are on another stack. */
    STEP_SYMBOL_FILE,  /* The binary is missing, and its symbol file has no sure rule. */
    STEP_GUESS,        /* Code with no rule. */
    STEP_UNKNOWN_CODE, /* Nor is it known what the code is. */
    STEP_UNMAPPED,
};

/* A row in eight bytes. */
struct step {
    int16_t return_offset;
    int16_t fp_offset; /* Equal to `return_offset` if fp is unchanged. */
    uint16_t cfa_offset;
    uint8_t kind;
    uint8_t method;
};

union step_bits {
    uint64_t bits;
    struct step step;
};

struct cache_entry {
    uint64_t address;
    uint64_t key; /* A module's stamp or a key_of_space(), plus the kind of address. */
    const void *tag;
    struct step step;
};

/* How a tag from a `tag_fn` begins. It is zero at first; walkers share their steps through it. */
struct tag_start {
    _Atomic uint64_t step;
};

/* With a `tag_fn`, each region's own tag begins with this. One module may be in several groups. */
struct tag_group {
    uint64_t stamp; /* From us_new_stamp(). */
};

/*
 * Chooses the tag for the frames at an address, once. `region` is NULL outside all mappings. Within
 * a module, the answer must depend only on the region's tag and the link-time address.
 */
typedef struct tag_start *tag_fn(void *context, const struct region *region,
                                 uint64_t runtime_address, unspool_address_kind kind);

struct cached_row {
    uint64_t link_address, key;
    enum lookup result;
    struct row row;
};

enum {
    CACHED_FRAMES = 512,
};

struct rule_cache {
    struct cache_entry *entries; /* In pairs that share a line of memory. */
    size_t slot_mask;            /* Of the front part, which is in use. */
    size_t capacity, insertions;
    struct cache_entry *frames; /* Copies of recent entries, with run-time addresses, by sp. */
    struct cached_scopes *scopes;
    struct cached_row *rows;
    size_t row_mask;
    void *allocation;
    tag_fn *choose_tag; /* With NULL, a frame has its mapping's tag. */
    void *tag_context;
    uint64_t misses;
    struct cached_row latest; /* The row of the last step that was found. */
    struct lookup_room room;
};

bool us_cache_init(struct rule_cache *cache, size_t entry_count);
void us_cache_free(struct rule_cache *cache);

/* For entries by run-time address. A process may run code of two architectures, as Wine's do. */
static inline uint64_t key_of_space(const unspool_space *space, const struct arch *arch)
{
    return space->stamp + arch->key;
}

/* Fills in the entry for a run-time address. */
void us_cache_look_up(struct rule_cache *cache, const unspool_space *space, const struct arch *arch,
                      uint64_t runtime_address, unspool_address_kind kind,
                      struct cache_entry *entry);

/*
 * The entry for a frame, which lasts until the next call. Outer frames mostly lie where those of an
 * earlier sample did. Found by sp, their entries need not wait for the load of a return address.
 * `space_key` is key_of_space(), which a loop can then work out once.
 */
static inline const struct cache_entry *
cache_entry_of_frame(struct rule_cache *cache, const unspool_space *space, const struct arch *arch,
                     uint64_t space_key, uint64_t runtime_address, unspool_address_kind kind,
                     uint64_t sp)
{
    struct cache_entry *entry = &cache->frames[sp / 16 % CACHED_FRAMES];
    if (entry->address != runtime_address || entry->key != space_key + kind)
        us_cache_look_up(cache, space, arch, runtime_address, kind, entry);
    return entry;
}

/* The same, for an address with no frame. */
const struct cache_entry *us_cache_entry(struct rule_cache *cache, const unspool_space *space,
                                         const struct arch *arch, uint64_t runtime_address,
                                         unspool_address_kind kind);

/* Starts to fetch what us_cache_entry() will look at for a pc. */
void us_cache_prefetch(const struct rule_cache *cache, const unspool_space *space, uint64_t pc);

/* The step for an address in a region, which may be NULL, from its tables, past the cache. */
struct step us_find_step(struct rule_cache *cache, const struct arch *arch,
                         const struct region *region, uint64_t runtime_address,
                         unspool_address_kind kind);

/* The whole row for the same, or NULL. It lasts until the next call. */
const struct row *us_cache_row(struct rule_cache *cache, const struct arch *arch,
                               const struct region *region, uint64_t runtime_address,
                               unspool_address_kind kind);

#endif
