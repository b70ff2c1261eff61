#include "base/vec.h"

#include <stdlib.h>
#include <string.h>

#include "base/compiler.h"

bool us_vec_grow(void *items_pointer, size_t *capacity, size_t count, size_t extra,
                 size_t item_size)
{
    size_t wanted, size;
    if (__builtin_add_overflow(count, extra, &wanted))
        return false;
    wanted = MAX(wanted, *capacity + *capacity / 2 + 8);
    if (__builtin_mul_overflow(wanted, item_size, &size))
        return false;

    void *items;
    memcpy(&items, items_pointer, sizeof items);
    items = realloc(items, size);
    if (!items)
        return false;
    memcpy(items_pointer, &items, sizeof items);
    *capacity = wanted;
    return true;
}

void us_vec_shrink(void *items_pointer, size_t *capacity, size_t count, size_t item_size)
{
    void *items;
    memcpy(&items, items_pointer, sizeof items);
    void *shrunk = count && count < *capacity ? realloc(items, count * item_size) : NULL;
    if (shrunk) {
        memcpy(items_pointer, &shrunk, sizeof shrunk);
        *capacity = count;
    }
}
