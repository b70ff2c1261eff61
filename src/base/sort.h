/* Sorting and searching arrays of structs whose first member is a uint64_t key. */
#ifndef UNSPOOL_BASE_SORT_H
#define UNSPOOL_BASE_SORT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* Stable, in linear time. Returns false, with the order unchanged, if memory ran out. */
bool us_sort_by_key(void *items, size_t count, size_t item_size);

static inline uint64_t key_of_item(const void *items, size_t index, size_t item_size)
{
    uint64_t key;
    memcpy(&key, (const char *)items + index * item_size, sizeof key);
    return key;
}

/* How many of the sorted items have a key of at most `key`. */
static inline size_t count_keys_up_to(const void *items, size_t count, size_t item_size,
                                      uint64_t key)
{
    if (count == 0)
        return 0;
    size_t first = 0;
    while (count > 1) {
        size_t half = count / 2;
        /* Both of the next probes, while this one's load is under way. */
        __builtin_prefetch((const char *)items + (first + half / 2) * item_size);
        __builtin_prefetch((const char *)items + (first + half + half / 2) * item_size);
        first += key_of_item(items, first + half, item_size) <= key ? half : 0;
        count -= half;
    }
    return first + (key_of_item(items, first, item_size) <= key);
}

/* The same, given an earlier answer. Rising keys take time by the logarithm of their distance. */
static inline size_t count_keys_from(const void *items, size_t count, size_t item_size,
                                     uint64_t key, size_t earlier)
{
    if (!earlier || earlier > count || key_of_item(items, earlier - 1, item_size) > key)
        return count_keys_up_to(items, count, item_size, key);
    size_t step = 1;
    for (; step <= count - earlier && key_of_item(items, earlier + step - 1, item_size) <= key;
         step *= 2)
        earlier += step;
    size_t unknown = step <= count - earlier ? step - 1 : count - earlier;
    return earlier +
           count_keys_up_to((const char *)items + earlier * item_size, unknown, item_size, key);
}

#endif
