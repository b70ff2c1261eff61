/*
 * Shortens the search of a large sorted table, whose probes would each miss the processor's cache.
 * The keys' range is cut into buckets of equal width, and each knows where its items begin.
 * Making them reads every key, so they suit a table that was just built in memory.
 */
#ifndef UNSPOOL_BASE_BUCKETS_H
#define UNSPOOL_BASE_BUCKETS_H

#include <stdint.h>
#include <stdlib.h>

#include "base/compiler.h"

/* A zeroed one narrows nothing. */
struct buckets {
    uint64_t first_key;
    unsigned width_bits;
    size_t count;
    uint32_t *starts; /* One more than `count`. */
};

/* Items from `first` on. All before them have lower keys than the one sought, all after higher. */
struct item_range {
    size_t first, count;
};

typedef uint64_t key_at_fn(const void *table, size_t index);

static inline size_t bucket_of(const struct buckets *buckets, uint64_t key)
{
    uint64_t bucket = (MAX(key, buckets->first_key) - buckets->first_key) >> buckets->width_bits;
    return (size_t)MIN(bucket, buckets->count - 1);
}

/* A table that is small, or for which memory is lacking, gets none. */
static ALWAYS_INLINE struct buckets make_buckets(const void *table, size_t item_count,
                                                 key_at_fn *key_at)
{
    enum {
        FEWEST_ITEMS = 256,
        ITEMS_PER_BUCKET = 2, /* At least, on average. */
    };
    if (item_count < FEWEST_ITEMS || item_count > INT32_MAX)
        return (struct buckets){0};
    struct buckets buckets = {.first_key = key_at(table, 0)};
    uint64_t span = key_at(table, item_count - 1) - buckets.first_key;
    while (span >> buckets.width_bits >= item_count / ITEMS_PER_BUCKET)
        buckets.width_bits++;
    buckets.count = (size_t)(span >> buckets.width_bits) + 1;
    if (!(buckets.starts = calloc(buckets.count + 1, sizeof *buckets.starts)))
        return (struct buckets){0};
    for (size_t i = 0; i < item_count; i++)
        buckets.starts[bucket_of(&buckets, key_at(table, i)) + 1]++;
    for (size_t i = 0; i < buckets.count; i++)
        buckets.starts[i + 1] += buckets.starts[i];
    return buckets;
}

static inline struct item_range items_near(const struct buckets *buckets, size_t item_count,
                                           uint64_t key)
{
    if (!buckets->count)
        return (struct item_range){0, item_count};
    const uint32_t *start = &buckets->starts[bucket_of(buckets, key)];
    return (struct item_range){start[0], start[1] - start[0]};
}

static inline size_t buckets_size(const struct buckets *buckets)
{
    return buckets->count * sizeof *buckets->starts;
}

#endif
