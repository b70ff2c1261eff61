/*
 * Preloaded, this fails the allocation numbered $FAIL_AT, whichever library asks for it. At exit it
 * prints how many were asked for, and how many were never freed. With $ONLY_PROGRAM set, the
 * allocations of shared libraries have no number.
 */
#define _GNU_SOURCE 1 /* NOLINT(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
#include <dlfcn.h>
#include <errno.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/auxv.h>

void *glibc_malloc(size_t size) __asm__("__libc_malloc");
void *glibc_calloc(size_t count, size_t size) __asm__("__libc_calloc");
void *glibc_realloc(void *block, size_t size) __asm__("__libc_realloc");
void *glibc_memalign(size_t alignment, size_t size) __asm__("__libc_memalign");
void glibc_free(void *block) __asm__("__libc_free");
void glibc_free_its_own(void) __asm__("__libc_freeres");

static atomic_long asked, held;
static long fail_at;
static struct dl_find_object program; /* Zeros, unless only its allocations count. */

#define must_fail() must_fail_for(__builtin_return_address(0))

static bool must_fail_for(const void *caller)
{
    bool counts = !program.dlfo_map_end ||
                  (caller >= program.dlfo_map_start && caller < program.dlfo_map_end);
    if (!counts || ++asked != fail_at)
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
    if (must_fail())
        return NULL;
    return block ? glibc_realloc(block, size) : counted(glibc_malloc(size));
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
    void *entry = (void *)getauxval(AT_ENTRY); /* NOLINT(performance-no-int-to-ptr) */
    if (getenv("ONLY_PROGRAM"))
        _dl_find_object(entry, &program);
    const char *number = getenv("FAIL_AT");
    fail_at = number ? strtol(number, NULL, 10) : -1;
}

__attribute__((destructor)) static void report(void)
{
    glibc_free_its_own();
    fprintf(stderr, "asked %ld held %ld\n", (long)asked, (long)held);
}
