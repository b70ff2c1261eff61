/* The functions that the program would have called, had ours not come first. */
#ifndef UNSPOOL_SAMPLER_ALLOC_PRELOAD_ORIGINALS_H
#define UNSPOOL_SAMPLER_ALLOC_PRELOAD_ORIGINALS_H

#include "sampler/alloc/preload/preload.h"

#pragma GCC visibility push(hidden)

typedef void any_fn(void);
typedef void *malloc_fn(size_t size);
typedef void free_fn(void *block);

enum entry_point {
#define ALLOCATES(family, name, ...) ENTRY_##name,
#define STORES ALLOCATES
#define RESIZES ALLOCATES
#define FREES ALLOCATES
#include "sampler/alloc/preload/entry_points.h"
    ENTRY_POINT_COUNT,
};

extern _Atomic(any_fn *) us_originals[ENTRY_POINT_COUNT];

/* As the program sees them. The plain names lead to private_libc.c. */
EXPORTED void *us_programs_realloc(void *block, size_t size) __asm__("__real_realloc");
EXPORTED void *us_programs_malloc(size_t size) __asm__("__real_malloc");
EXPORTED void us_programs_free(void *block) __asm__("__real_free");

/* Until the originals are found, these serve from a small static arena. */
extern malloc_fn *us_original_malloc;
extern free_fn *us_original_free;

/* What malloc() jumps to once it has counted a block that is not sampled. */
extern malloc_fn *us_fast_malloc;

/* The next definition after ours, or NULL. It takes the loader's lock. */
any_fn *us_next_function(const char *name);

/* The address of any global symbol, or NULL. */
const void *us_find_variable(const char *name);

void us_find_originals(void);

/* For an entry point that has no original yet. NULL means that malloc() has to stand in. */
any_fn *us_await_original(enum entry_point entry);

/* For an operator new whose stand-in has failed: a real one, which can throw; or NULL. */
any_fn *us_search_for_original(enum entry_point entry);

/* A block from malloc() and its kin, in place of one from the entry point. */
void *us_stand_in(enum entry_point entry, size_t size, size_t alignment);

/* Whether the block is in the static arena, and so must never reach the allocator. */
bool us_is_early_block(const void *block);
void *us_resize_early_block(const void *block, size_t size);

#pragma GCC visibility pop

#endif
