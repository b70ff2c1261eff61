#include "sampler/alloc/preload/originals.h"

#include <dlfcn.h>
#include <link.h>
#include <stdalign.h>
#include <stdlib.h>

enum family {
    LIBC,
    CXX,
    JEMALLOC,
    TCMALLOC,
    MIMALLOC,
    FAMILY_COUNT,
};

enum {
    EARLY_ARENA_SIZE = 8192,
};

static const struct {
    const char *name;
    enum family family;
} entry_points[] = {
#define ALLOCATES(family, name, ...) {#name, family},
#define STORES ALLOCATES
#define RESIZES ALLOCATES
#define FREES ALLOCATES
#include "sampler/alloc/preload/entry_points.h"
};

_Atomic(any_fn *) us_originals[ENTRY_POINT_COUNT];
static atomic_bool was_sought[FAMILY_COUNT];

/* ---- Before the allocator is found: dlsym() itself may allocate ---- */

static alignas(max_align_t) char early_arena[EARLY_ARENA_SIZE];

static void *allocate_early(size_t size)
{
    static size_t used;
    if (size >= sizeof early_arena - used)
        return NULL;
    void *block = early_arena + used;
    used += (size / alignof(max_align_t) + 1) * alignof(max_align_t);
    us_keep_in_filter(block);
    return block;
}

static void free_early(void *block)
{
    if (block)
        us_start();
    if (us_original_free != free_early)
        us_original_free(block);
}

malloc_fn *us_original_malloc = allocate_early, *us_fast_malloc = allocate_early;
free_fn *us_original_free = free_early;

bool us_is_early_block(const void *block)
{
    return (uintptr_t)block - (uintptr_t)early_arena < sizeof early_arena;
}

void *us_resize_early_block(const void *block, size_t size)
{
    void *moved = us_original_malloc(size);
    if (moved)
        memmove(moved, block,
                MIN(size, (size_t)(early_arena + sizeof early_arena - (const char *)block)));
    return moved;
}

/* ---- At the start ---- */

/* The program must not get our failure from dlerror(), which would also allocate a message. */
static void forget_failure(void)
{
#if defined(__GLIBC__)
    (void)!dlsym(RTLD_DEFAULT, "malloc"); /* A success clears it. */
#else
    dlerror();
#endif
}

static any_fn *function_in(void *library, const char *name)
{
    union {
        void *address;
        any_fn *function;
    } symbol = {dlsym(library, name)};
    if (!symbol.address)
        forget_failure();
    return symbol.function;
}

const void *us_find_variable(const char *name)
{
    const void *address = dlsym(RTLD_DEFAULT, name);
    if (!address)
        forget_failure();
    return address;
}

any_fn *us_next_function(const char *name)
{
    return function_in(RTLD_NEXT, name);
}

/* A library that lacks a family's first function is not asked for the rest. */
static void take_family(void *library, enum family family)
{
    bool is_first = true;
    for (size_t i = 0; i < ENTRY_POINT_COUNT; i++) {
        if (entry_points[i].family != family)
            continue;
        any_fn *original = function_in(library, entry_points[i].name);
        if (!original && is_first)
            return;
        us_originals[i] = original;
        is_first = false;
    }
}

/* For a malloc() that passes the request on to another hook, which counts it again. */
static void *uncount_and_allocate(size_t size)
{
    us_thread.countdown += span_of(size);
    return us_original_malloc(size);
}

void us_find_originals(void)
{
    malloc_fn *allocate = (malloc_fn *)us_next_function("malloc");
    us_original_free = (free_fn *)us_next_function("free");
    us_original_malloc = us_fast_malloc = allocate;
    for (enum family family = LIBC; family < FAMILY_COUNT; family++)
        take_family(RTLD_NEXT, family);
    /* Each library that uses C++ may bring its own operators, and malloc() suits them all. */
    was_sought[LIBC] = was_sought[CXX] = true;

    us_original_free(allocate(1)); /* An allocator's first call may also set it up. */
    size_t count_before = us_thread.slow_count;
    void *probe = allocate(1);
    if (us_thread.slow_count != count_before)
        us_fast_malloc = uncount_and_allocate;
    us_original_free(probe);
}

/* ---- Libraries that come later ---- */

struct library_choice {
    size_t skipped;
    char path[PATH_MAX / 4];
};

static int choose_library(struct dl_phdr_info *info, __attribute__((unused)) size_t size,
                          void *context)
{
    struct library_choice *choice = context;
    if (choice->skipped--)
        return 0;
    us_copy_text(choice->path, sizeof choice->path, info->dlpi_name);
    return 1;
}

/* The library stays open, as its function may be called at any time. NULL if none has it. */
static void *open_library_with(const char *name)
{
    struct library_choice choice;
    for (size_t i = 1; choice.skipped = i, dl_iterate_phdr(choose_library, &choice); i++) {
        void *library = dlopen(choice.path, RTLD_LAZY | RTLD_NOLOAD);
        any_fn *function = library ? function_in(library, name) : NULL;
        if (function && !is_own_code((uintptr_t)function))
            return library;
        if (library)
            dlclose(library);
        else
            forget_failure();
    }
    return NULL;
}

any_fn *us_await_original(enum entry_point entry)
{
    us_start();
    enum family family = entry_points[entry].family;
    if (!us_originals[entry] && !was_sought[family] && !us_thread.is_busy) {
        int saved_errno = errno;
        us_thread.is_busy = true;
        void *library = open_library_with(entry_points[entry].name);
        if (library)
            take_family(library, family);
        us_thread.is_busy = false;
        was_sought[family] = true;
        errno = saved_errno;
    }
    return us_originals[entry];
}

any_fn *us_search_for_original(enum entry_point entry)
{
    if (entry_points[entry].family != CXX)
        return NULL;
    us_thread.is_busy = true;
    void *library = open_library_with(entry_points[entry].name);
    any_fn *original = library ? function_in(library, entry_points[entry].name) : NULL;
    us_thread.is_busy = false;
    return original;
}

void *us_stand_in(enum entry_point entry, size_t size, size_t alignment)
{
    if (us_original_malloc == allocate_early)
        return allocate_early(size);
    void *block = NULL;
    if (alignment <= alignof(max_align_t))
        block = us_programs_malloc(size ? size : 1);
    else if (posix_memalign(&block, alignment, size ? size : 1) != 0)
        return NULL;
    if (block && entry_points[entry].family != CXX) /* Some of the others promise zeros. */
        memset(block, 0, size);
    return block;
}
