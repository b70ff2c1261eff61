#include "base/arena.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "base/compiler.h"

enum {
    FIRST_BLOCK_SIZE = 1 << 10,
    LARGEST_BLOCK_SIZE = 1 << 20,
};

struct arena_block {
    struct arena_block *older;
    size_t size;
    _Alignas(8) unsigned char data[];
};

void *us_arena_alloc(struct arena *arena, size_t size)
{
    if (size > SIZE_MAX / 2)
        return NULL;
    size = (size + 7) & ~(size_t)7;

    struct arena_block *block = arena->newest;
    if (!block || size > block->size - arena->used) {
        size_t block_size = block ? MIN(block->size, LARGEST_BLOCK_SIZE / 2) * 2 : FIRST_BLOCK_SIZE;
        block_size = MAX(block_size, size);
        block = malloc(sizeof *block + block_size);
        if (!block)
            return NULL;
        block->older = arena->newest;
        block->size = block_size;
        *arena = (struct arena){.newest = block, .size = arena->size + sizeof *block + block_size};
    }
    arena->used += size;
    return block->data + arena->used - size;
}

void *us_arena_copy(struct arena *arena, const void *data, size_t size)
{
    void *copy = us_arena_alloc(arena, size);
    if (copy && size)
        memcpy(copy, data, size);
    return copy;
}

char *us_arena_string(struct arena *arena, const void *data, size_t size)
{
    char *copy = us_arena_alloc(arena, size + 1);
    if (!copy)
        return NULL;
    if (size)
        memcpy(copy, data, size);
    copy[size] = '\0';
    return copy;
}

void us_arena_free(struct arena *arena)
{
    while (arena->newest) {
        struct arena_block *older = arena->newest->older;
        free(arena->newest);
        arena->newest = older;
    }
    *arena = (struct arena){0};
}
