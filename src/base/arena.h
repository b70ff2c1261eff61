/* Many allocations that are freed together. A zeroed arena is empty. Not thread-safe. */
#ifndef UNSPOOL_BASE_ARENA_H
#define UNSPOOL_BASE_ARENA_H

#include <stddef.h>

struct arena {
    struct arena_block *newest;
    size_t used; /* Of the newest block. */
    size_t size; /* Of all the blocks. */
};

/* Uninitialised memory, aligned to 8 bytes. All three give NULL if memory ran out. */
void *us_arena_alloc(struct arena *arena, size_t size);
void *us_arena_copy(struct arena *arena, const void *data, size_t size);
/* A copy with a NUL added. */
char *us_arena_string(struct arena *arena, const void *data, size_t size);

/* The bytes of heap that the arena holds. */
static inline size_t arena_size(const struct arena *arena)
{
    return arena->size;
}

void us_arena_free(struct arena *arena);

#endif
