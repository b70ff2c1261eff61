/*
 * Preloaded, this fails the allocation numbered $FAIL_AT, whichever library asks for it. At exit it
 * prints how many were asked for, and how many were never freed.
 */
#include <errno.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

void *glibc_malloc(size_t size) __asm__("__libc_malloc");
void *glibc_calloc(size_t count, size_t size) __asm__("__libc_calloc");
void *glibc_realloc(void *block, size_t size) __asm__("__libc_realloc");
void *glibc_memalign(size_t alignment, size_t size) __asm__("__libc_memalign");
void glibc_free(void *block) __asm__("__libc_free");
void glibc_free_its_own(void) __asm__("__libc_freeres");

static atomic_long asked, held;
static long fail_at;

static bool must_fail(void)
{
    if (++asked != fail_at)
        return false;
    errno = ENOMEM;
    return true;
}

static void *counted(void *block)
{
    held += block != NULL;
    return block;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's are reserved. */
void *malloc(size_t size)
{
    return must_fail() ? NULL : counted(glibc_malloc(size));
}

void *calloc(size_t count, size_t size)
{
    return must_fail() ? NULL : counted(glibc_calloc(count, size));
}

void *aligned_alloc(size_t alignment, size_t size)
{
    return must_fail() ? NULL : counted(glibc_memalign(alignment, size));
}

void *realloc(void *block, size_t size)
{
    if (!block)
        return malloc(size);
    return must_fail() ? NULL : glibc_realloc(block, size);
}

void free(void *block)
{
    held -= block != NULL;
    glibc_free(block);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

__attribute__((constructor)) static void begin(void)
{
    asked = 0;
    const char *number = getenv("FAIL_AT");
    fail_at = number ? strtol(number, NULL, 10) : -1;
}

__attribute__((destructor)) static void report(void)
{
    glibc_free_its_own();
    fprintf(stderr, "asked %ld held %ld\n", (long)asked, (long)held);
}
