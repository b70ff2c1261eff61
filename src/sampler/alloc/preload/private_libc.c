/*
 * The linker sends this library's own calls of these functions here. They come from setting up the
 * backtrace, which happens inside the process's first malloc(). The program's allocator may not be
 * ready then, and the C library may hold any of its locks.
 */
#include <stdalign.h>
#include <sys/mman.h>

#include "sampler/alloc/preload/preload.h"

enum {
    CHUNK_SIZE = 64 << 10,
};

struct heading {
    alignas(max_align_t) size_t size;
};

void *us_private_malloc(size_t size) __asm__("__wrap_malloc");
void *us_private_calloc(size_t count, size_t size) __asm__("__wrap_calloc");
void *us_private_realloc(void *old, size_t size) __asm__("__wrap_realloc");
void us_private_free(void *block) __asm__("__wrap_free");
const char *us_private_strerror(int code) __asm__("__wrap_strerror");

/* The real one takes the locale's lock, under which setlocale() allocates. Nobody reads this. */
const char *us_private_strerror(__attribute__((unused)) int code)
{
    return "";
}

void *us_private_malloc(size_t size)
{
    static struct heading *next;
    static size_t left;
    if (size > SIZE_MAX / 2)
        return NULL;
    size_t needed = 2 + size / sizeof *next;
    if (!next || needed > left) {
        size_t count = MAX(needed, CHUNK_SIZE / sizeof *next);
        void *chunk = mmap(NULL, count * sizeof *next, PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (chunk == MAP_FAILED)
            return NULL;
        next = chunk;
        left = count;
    }
    struct heading *heading = next;
    heading->size = size;
    next += needed;
    left -= needed;
    return heading + 1;
}

/* No memory is used twice, so it is all zeros. */
void *us_private_calloc(size_t count, size_t size)
{
    return __builtin_mul_overflow(count, size, &size) ? NULL : us_private_malloc(size);
}

void *us_private_realloc(void *old, size_t size)
{
    void *block = us_private_malloc(size);
    if (block && old)
        memcpy(block, old, MIN(size, ((struct heading *)old - 1)->size));
    return block;
}

void us_private_free(__attribute__((unused)) void *block)
{
}
