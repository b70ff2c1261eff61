#include "capture/block.h"

#include <stdlib.h>

struct block *us_block_new(struct block_pool *pool)
{
    pthread_mutex_lock(&pool->lock);
    struct block *block = pool->free;
    if (block)
        pool->free = block->next_free;
    pthread_mutex_unlock(&pool->lock);

    if (!block)
        block = aligned_alloc(_Alignof(struct block), sizeof *block);
    if (block) {
        atomic_init(&block->holders, 1);
        block->pool = pool;
        block->used = block->queued = 0;
        block->last_batch = 0;
    }
    return block;
}

struct block *us_block_hold(struct block *block)
{
    atomic_fetch_add_explicit(&block->holders, 1, memory_order_relaxed);
    return block;
}

void us_block_release(struct block *block)
{
    if (!block || atomic_fetch_sub_explicit(&block->holders, 1, memory_order_acq_rel) > 1)
        return;
    struct block_pool *pool = block->pool;
    pthread_mutex_lock(&pool->lock);
    block->next_free = pool->free;
    pool->free = block;
    pthread_mutex_unlock(&pool->lock);
}

uint8_t *us_block_append(struct block_pool *pool, struct block **block, size_t size)
{
    if (!*block || BLOCK_SIZE - (*block)->used < size) {
        us_block_release(*block);
        *block = us_block_new(pool);
        if (!*block)
            return NULL;
    }
    (*block)->used += size;
    return (*block)->data + (*block)->used - size;
}

void us_block_pool_free(struct block_pool *pool)
{
    while (pool->free) {
        struct block *block = pool->free;
        pool->free = block->next_free;
        free(block);
    }
    pthread_mutex_destroy(&pool->lock);
}
