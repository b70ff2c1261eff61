#include "perf/block.h"

#include <stdlib.h>
#include <sys/mman.h>

#include "base/system.h"

enum {
    SLAB_SIZE = 2 << 20,
    SLAB_MAPPING_SIZE = 2 * SLAB_SIZE, /* With room to align it. */
};

struct pooled_block {
    struct block block;
    _Alignas(CACHE_LINE) uint8_t data[BLOCK_SIZE];
};

/* With small pages, each sample's stack would cost a walk of the page tables or two. */
static void add_slab(struct block_pool *pool)
{
    /* malloc() would write beside an aligned block, and so fill further huge pages of its heap. */
    uint8_t *pages = vec_reserve(&pool->slabs, 1) ? us_map_zeros(SLAB_MAPPING_SIZE) : NULL;
    if (!pages)
        return;
    struct pooled_block *slab = (void *)(pages + -(uintptr_t)pages % SLAB_SIZE);
#ifdef MADV_HUGEPAGE
    madvise(slab, SLAB_SIZE, MADV_HUGEPAGE); /* Only for speed, so it may fail. */
#endif
    pool->slabs.items[pool->slabs.count++] = pages;
    for (size_t i = 0; i < SLAB_SIZE / sizeof *slab; i++) {
        slab[i].block = (struct block){
            .pool = pool, .next_free = pool->free, .data = slab[i].data, .size = BLOCK_SIZE};
        pool->free = &slab[i].block;
    }
}

struct block *us_block_new(struct block_pool *pool)
{
    pthread_mutex_lock(&pool->lock);
    if (!pool->free)
        add_slab(pool);
    struct block *block = pool->free;
    if (block)
        pool->free = block->next_free;
    pthread_mutex_unlock(&pool->lock);

    if (block) {
        atomic_init(&block->holders, 1);
        block->used = block->queued = 0;
        block->last_batch = 0;
    }
    return block;
}

struct block *us_block_map(int descriptor, uint64_t offset, size_t size)
{
    struct block *block = malloc(sizeof *block);
    const uint8_t *data = block ? us_map_descriptor(descriptor, offset, size) : NULL;
    if (!data) {
        free(block);
        return NULL;
    }
    *block = (struct block){.holders = 1, .data = (uint8_t *)data, .size = size, .used = size};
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
    if (!pool) {
        us_unmap((struct bytes){block->data, block->size});
        free(block);
        return;
    }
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
    for (size_t i = 0; i < pool->slabs.count; i++)
        munmap(pool->slabs.items[i], SLAB_MAPPING_SIZE);
    free(pool->slabs.items);
    pthread_mutex_destroy(&pool->lock);
}
