#include "base/spare_heap.h"

#include <errno.h>
#include <pthread.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/system.h"

enum {
    SMALLEST_BLOCK = 16,
    SIZE_CLASSES = sizeof(size_t) * 8 - 6, /* Each has blocks twice the size of the last. */
    SMALLEST_CHUNK = 1 << 20,
};

/* Lies before each block. */
struct heading {
    alignas(max_align_t) size_t size_class;
    struct heading *next_free;
};

/* Begins each mapping. Blocks are cut from the rest. */
struct chunk {
    alignas(max_align_t) struct chunk *older;
    size_t size, used;
};

static atomic_uintptr_t user; /* A thread, or 0. */
static struct chunk *newest_chunk;
static struct heading *free_lists[SIZE_CLASSES];

void us_spare_heap_begin(void)
{
    user = us_thread_identity();
}

void us_spare_heap_end(void)
{
    user = 0;
}

bool us_spare_heap_is_in_use(void)
{
    uintptr_t thread = atomic_load_explicit(&user, memory_order_relaxed);
    return UNLIKELY(thread) && thread == us_thread_identity();
}

static size_t size_of_class(size_t size_class)
{
    return (size_t)SMALLEST_BLOCK << size_class;
}

static struct heading *cut_block(size_t size_class)
{
    size_t needed = sizeof(struct heading) + size_of_class(size_class);
    struct chunk *chunk = newest_chunk;
    while (chunk && chunk->size - chunk->used < needed)
        chunk = chunk->older;
    if (!chunk) {
        size_t size = MAX(sizeof *chunk + needed, SMALLEST_CHUNK);
        if (!(chunk = us_map_zeros(size)))
            return NULL;
        *chunk = (struct chunk){newest_chunk, size, sizeof *chunk};
        newest_chunk = chunk;
    }
    struct heading *heading = (struct heading *)((char *)chunk + chunk->used);
    chunk->used += needed;
    heading->size_class = size_class;
    return heading;
}

/* The block is all zeros. */
static NOINLINE void *allocate(size_t size)
{
    size_t size_class = 0;
    while (size_class < SIZE_CLASSES && size_of_class(size_class) < size)
        size_class++;
    struct heading *heading = size_class < SIZE_CLASSES ? free_lists[size_class] : NULL;
    if (heading) {
        free_lists[size_class] = heading->next_free;
        return memset(heading + 1, 0, size);
    }
    heading = size_class < SIZE_CLASSES ? cut_block(size_class) : NULL;
    if (!heading)
        errno = ENOMEM;
    return heading ? heading + 1 : NULL;
}

/* NULL for a block of another heap. */
static struct heading *heading_of(void *block)
{
    for (const struct chunk *chunk = newest_chunk; chunk; chunk = chunk->older) {
        if ((uintptr_t)block - (uintptr_t)chunk < chunk->used)
            return (struct heading *)block - 1;
    }
    return NULL;
}

static NOINLINE void release(void *block)
{
    struct heading *heading = heading_of(block);
    if (heading) {
        heading->next_free = free_lists[heading->size_class];
        free_lists[heading->size_class] = heading;
    }
}

static NOINLINE void *resize(void *block, size_t size)
{
    const struct heading *heading = heading_of(block);
    if (!heading)
        return block ? NULL : allocate(size);
    size_t old_size = size_of_class(heading->size_class);
    void *resized = size <= old_size ? block : allocate(size);
    if (resized && resized != block) {
        memcpy(resized, block, old_size);
        release(block);
    }
    return resized;
}

void *us_malloc(size_t size)
{
    return us_spare_heap_is_in_use() ? allocate(size) : malloc(size);
}

void *us_calloc(size_t count, size_t size)
{
    if (!us_spare_heap_is_in_use())
        return calloc(count, size);
    return allocate(__builtin_mul_overflow(count, size, &size) ? SIZE_MAX : size);
}

void *us_realloc(void *block, size_t size)
{
    return us_spare_heap_is_in_use() ? resize(block, size) : realloc(block, size);
}

void us_free(void *block)
{
    if (us_spare_heap_is_in_use())
        release(block);
    else
        free(block);
}

char *us_strdup(const char *text)
{
    size_t size = strlen(text) + 1;
    char *copy = us_malloc(size);
    return copy ? memcpy(copy, text, size) : NULL;
}

#if defined(_WIN32)
int us_mutex_lock(pthread_mutex_t *mutex);
int us_mutex_unlock(pthread_mutex_t *mutex);

/* No other thread sees what lies in the spare heap, so it needs no lock. */
int us_mutex_lock(pthread_mutex_t *mutex)
{
    return us_spare_heap_is_in_use() ? 0 : pthread_mutex_lock(mutex);
}

int us_mutex_unlock(pthread_mutex_t *mutex)
{
    return us_spare_heap_is_in_use() ? 0 : pthread_mutex_unlock(mutex);
}
#endif
