/* Growable arrays of any type. A zeroed one is empty; free `items` when done. */
#ifndef UNSPOOL_BASE_VEC_H
#define UNSPOOL_BASE_VEC_H

#include <stdbool.h>
#include <stddef.h>

#define VEC(type)               \
    struct {                    \
        type *items;            \
        size_t count, capacity; \
    }

/* Makes room for `extra` more items. Both macros give false, with no change, if memory ran out. */
#define vec_reserve(vec, extra)                   \
    ((vec)->capacity - (vec)->count >= (extra) || \
     us_vec_grow(&(vec)->items, &(vec)->capacity, (vec)->count, (extra), sizeof *(vec)->items))

#define vec_push(vec, ...) \
    (vec_reserve(vec, 1) && ((vec)->items[(vec)->count] = (__VA_ARGS__), (vec)->count++, true))

/* The bytes of heap that the array holds. */
#define vec_size(vec) ((vec)->capacity * sizeof *(vec)->items)

/* Gives back the room that is unused. */
#define vec_shrink(vec) \
    us_vec_shrink(&(vec)->items, &(vec)->capacity, (vec)->count, sizeof *(vec)->items)

void us_vec_shrink(void *items_pointer, size_t *capacity, size_t count, size_t item_size);
bool us_vec_grow(void *items_pointer, size_t *capacity, size_t count, size_t extra,
                 size_t item_size);

#endif
