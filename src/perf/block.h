/* Buffers of raw records. Samples point into them, so that a stack is never copied twice. */
#ifndef UNSPOOL_PERF_BLOCK_H
#define UNSPOOL_PERF_BLOCK_H

#include <pthread.h>
#include <stdatomic.h>

#include "base/cursor.h"
#include "base/vec.h"

enum {
    BLOCK_SIZE = (512 << 10) - 64, /* Four blocks, with their headers, fill a huge page. */
};

/* Reuses the block that was freed last, which is the likeliest to be in the processor's cache. */
struct block_pool {
    pthread_mutex_t lock;
    struct block *free;
    VEC(void *) slabs;
};

struct block {
    atomic_size_t holders;
    struct block_pool *pool; /* NULL if the block is a mapping of a file, which is read-only. */
    struct block *next_free;
    uint8_t *data;
    size_t size;

    /* Only the thread that is reading touches these. */
    size_t used;
    size_t queued;       /* How many of its records wait to be put in order. */
    uint64_t last_batch; /* The latest batch of samples to hold it. */
};

/* An empty block with one holder, or NULL. These three are thread-safe. */
struct block *us_block_new(struct block_pool *pool);
struct block *us_block_hold(struct block *block);
void us_block_release(struct block *block); /* Accepts NULL. */

/* A full block with one holder, or NULL. `offset` is a multiple of the size of a page. */
struct block *us_block_map(int descriptor, uint64_t offset, size_t size);

/* Room for `size` bytes at the end of `*block`, which is replaced if it is NULL or too full. */
uint8_t *us_block_append(struct block_pool *pool, struct block **block, size_t size);

/* Every block must have been released. */
void us_block_pool_free(struct block_pool *pool);

#endif
