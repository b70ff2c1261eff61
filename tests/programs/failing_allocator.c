/*
 * Preloaded, this fails the allocation at the site $FAIL_AT, whichever library asks for it. A site
 * is the first or the second allocation of a call stack, so unlike a serial number it does not
 * depend on how threads take turns. At exit it prints the sites, and how many blocks were never
 * freed. $SITE_DEPTH limits the frames that tell stacks apart. With $ONLY_PROGRAM set, the
 * allocations of shared libraries have no site.
 */
#define _GNU_SOURCE 1 /* NOLINT(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
#include <dlfcn.h>
#include <errno.h>
#include <inttypes.h>
#include <malloc.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <unwind.h>

void *glibc_malloc(size_t size) __asm__("__libc_malloc");
void *glibc_calloc(size_t count, size_t size) __asm__("__libc_calloc");
void *glibc_realloc(void *block, size_t size) __asm__("__libc_realloc");
void *glibc_memalign(size_t alignment, size_t size) __asm__("__libc_memalign");
void glibc_free(void *block) __asm__("__libc_free");
void glibc_free_its_own(void) __asm__("__libc_freeres");

enum {
    MOST_SPOILED = 16 << 10,
    MOST_SITES = 1 << 14,
    SITES_OF_A_STACK = 2, /* The second may have something of the first to free. */
};

static _Atomic uint64_t sites[MOST_SITES]; /* A hash table. */
static atomic_long held;
static atomic_bool is_watching;
static uint64_t fail_at, depth;
static struct dl_find_object program; /* Zeros, unless only its allocations count. */

struct stack {
    uint64_t hash, frame_count;
};

/* Addresses count from their binaries, which lie elsewhere in each run. */
static _Unwind_Reason_Code hash_frame(struct _Unwind_Context *frame, void *context)
{
    struct stack *stack = context;
    uintptr_t address = _Unwind_GetIP(frame);
    struct dl_find_object binary;
    if (_dl_find_object((void *)address, &binary) == 0) /* NOLINT(performance-no-int-to-ptr) */
        address -= (uintptr_t)binary.dlfo_map_start;
    stack->hash = (stack->hash ^ address) * 0x9e3779b97f4a7c15;
    return ++stack->frame_count == depth ? _URC_END_OF_STACK : _URC_NO_REASON;
}

static bool add_if_new(uint64_t site)
{
    for (size_t tries = 0; tries < MOST_SITES; tries++) {
        uint64_t found = 0;
        if (atomic_compare_exchange_strong(&sites[(site + tries) % MOST_SITES], &found, site))
            return true;
        if (found == site)
            return false;
    }
    abort();
}

#define must_fail() must_fail_for(__builtin_return_address(0))

static bool must_fail_for(const void *caller)
{
    bool counts = !program.dlfo_map_end ||
                  (caller >= program.dlfo_map_start && caller < program.dlfo_map_end);
    if (!counts || !is_watching)
        return false;
    struct stack stack = {0};
    _Unwind_Backtrace(hash_frame, &stack);
    uint64_t turn = 0;
    while (turn < SITES_OF_A_STACK && !add_if_new(stack.hash + turn))
        turn++;
    if (turn == SITES_OF_A_STACK || stack.hash + turn != fail_at)
        return false;
    is_watching = false;
    errno = ENOMEM;
    return true;
}

static void *counted(void *block)
{
    held += block != NULL;
    return block;
}

/* As MALLOC_PERTURB_ does, which would take most of a run's time to fill the largest blocks. */
static void *spoiled(void *block)
{
    size_t size = malloc_usable_size(block);
    return block ? memset(block, 0xa5, size < MOST_SPOILED ? size : MOST_SPOILED) : NULL;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's are reserved. */
void *malloc(size_t size)
{
    return must_fail() ? NULL : counted(spoiled(glibc_malloc(size)));
}

void *calloc(size_t count, size_t size)
{
    return must_fail() ? NULL : counted(glibc_calloc(count, size));
}

void *aligned_alloc(size_t alignment, size_t size)
{
    return must_fail() ? NULL : counted(spoiled(glibc_memalign(alignment, size)));
}

void *realloc(void *block, size_t size)
{
    if (must_fail())
        return NULL;
    return block ? glibc_realloc(block, size) : counted(spoiled(glibc_malloc(size)));
}

void free(void *block)
{
    held -= block != NULL;
    glibc_free(spoiled(block));
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

__attribute__((constructor)) static void begin(void)
{
    unsetenv("LD_PRELOAD"); /* The programs that this one starts are left alone. */
    void *entry = (void *)getauxval(AT_ENTRY); /* NOLINT(performance-no-int-to-ptr) */
    if (getenv("ONLY_PROGRAM"))
        _dl_find_object(entry, &program);
    const char *site = getenv("FAIL_AT"), *frames = getenv("SITE_DEPTH");
    depth = frames ? strtoull(frames, NULL, 10) : 0;
    fail_at = site ? strtoull(site, NULL, 16) : 0;
    is_watching = true;
}

__attribute__((destructor)) static void report(void)
{
    is_watching = false;
    glibc_free_its_own();
    fputs("sites", stderr);
    for (size_t i = 0; i < MOST_SITES && !fail_at; i++) {
        if (sites[i])
            fprintf(stderr, " %" PRIx64, sites[i]);
    }
    fprintf(stderr, " held %ld\n", (long)held);
}
