/* The functions that take the place of the allocator's. */
#include <stdlib.h>

#include "sampler/alloc/preload/originals.h"

/* ---- Counting ---- */

/*
 * An original may call another hook, as operator new calls malloc(). If that has counted the block,
 * the thread's progress shows it. A flag would be left set when an exception passes.
 */
struct progress {
    size_t countdown, slow_count;
};

static ALWAYS_INLINE struct progress progress_now(void)
{
    return (struct progress){us_thread.countdown, us_thread.slow_count};
}

static ALWAYS_INLINE void *count(struct progress before, void *block, size_t size)
{
    if (us_thread.countdown != before.countdown || us_thread.slow_count != before.slow_count)
        return block;
    if (LIKELY(span_of(size) <= before.countdown))
        us_thread.countdown -= span_of(size);
    else
        us_sample(block, size);
    return block;
}

/* Returns false if the block is not the allocator's. */
static ALWAYS_INLINE bool count_free(void *block)
{
    if (LIKELY(!may_be_sampled(block)))
        return true;
    us_report_free(block);
    return !us_is_early_block(block);
}

/* ---- malloc() and free(), which end in a jump ---- */

static NOINLINE void *allocate_and_sample(size_t size)
{
    us_thread.countdown += span_of(size);
    us_start();
    struct progress before = progress_now();
    return count(before, us_original_malloc(size), size);
}

EXPORTED void *malloc(size_t size)
{
    if (UNLIKELY(__builtin_sub_overflow(us_thread.countdown, span_of(size), &us_thread.countdown)))
        return allocate_and_sample(size);
    return us_fast_malloc(size);
}

static NOINLINE void report_and_free(void *block)
{
    if (count_free(block))
        us_original_free(block);
}

EXPORTED void free(void *block)
{
    if (UNLIKELY(may_be_sampled(block)))
        report_and_free(block);
    else
        us_original_free(block);
}

/* ---- The others ---- */

#define PAGE 4096

#define PARAMETERS_1 (size_t a)
#define PARAMETERS_2 (size_t a, size_t b)
#define PARAMETERS_3 (size_t a, size_t b, size_t c)
#define ARGUMENTS_1 (a)
#define ARGUMENTS_2 (a, b)
#define ARGUMENTS_3 (a, b, c)

static size_t product(size_t count, size_t size)
{
    size_t total;
    return __builtin_mul_overflow(count, size, &total) ? SIZE_MAX : total;
}

static ALWAYS_INLINE any_fn *original_of(enum entry_point entry)
{
    any_fn *original = atomic_load_explicit(&us_originals[entry], memory_order_acquire);
    return LIKELY(original != NULL) ? original : us_await_original(entry);
}

/* Every argument is a word, so each is declared as a size_t, under a name of our own. */
#define HOOK(type, name, arity)                                  \
    EXPORTED type hook_##name PARAMETERS_##arity __asm__(#name); \
    EXPORTED type hook_##name PARAMETERS_##arity

#define CALL(type, original, arity) ((type(*) PARAMETERS_##arity)(original)) ARGUMENTS_##arity

#define ALLOCATES(family, name, arity, size, alignment)                      \
    HOOK(void *, name, arity)                                                \
    {                                                                        \
        any_fn *original = original_of(ENTRY_##name);                        \
        if (UNLIKELY(!original)) {                                           \
            void *block = us_stand_in(ENTRY_##name, size, alignment);        \
            if (block || !(original = us_search_for_original(ENTRY_##name))) \
                return block;                                                \
        }                                                                    \
        struct progress before = progress_now();                             \
        return count(before, CALL(void *, original, arity), size);           \
    }

#define STORES(family, name, arity, size, alignment)                                   \
    HOOK(int, name, arity)                                                             \
    {                                                                                  \
        any_fn *original = original_of(ENTRY_##name);                                  \
        void **block = (void **)pointer_to(a);                                         \
        if (UNLIKELY(!original))                                                       \
            return (*block = us_stand_in(ENTRY_##name, size, alignment)) ? 0 : ENOMEM; \
        struct progress before = progress_now();                                       \
        int failure = CALL(int, original, arity);                                      \
        count(before, failure ? NULL : *block, size);                                  \
        return failure;                                                                \
    }

/* The old block lives on after a failure. For a size of 0, NULL means that it was freed. */
#define RESIZES(family, name, arity, size)                                                    \
    HOOK(void *, name, arity)                                                                 \
    {                                                                                         \
        any_fn *original = original_of(ENTRY_##name);                                         \
        void *old = (void *)pointer_to(a);                                                    \
        if (UNLIKELY(us_is_early_block(old)))                                                 \
            return us_resize_early_block(old, size);                                          \
        if (UNLIKELY(!original))                                                              \
            return old ? us_programs_realloc(old, size) : us_stand_in(ENTRY_##name, size, 0); \
        size_t serial = may_be_sampled(old) ? us_find_block(old) : 0;                         \
        struct progress before = progress_now();                                              \
        void *block = CALL(void *, original, arity);                                          \
        if (UNLIKELY(serial) && (block || !(size)))                                           \
            us_report_moved(old, serial);                                                     \
        return count(before, block, size);                                                    \
    }

#define FREES(family, name, arity)                    \
    HOOK(void, name, arity)                           \
    {                                                 \
        any_fn *original = original_of(ENTRY_##name); \
        if (UNLIKELY(!original))                      \
            us_programs_free((void *)pointer_to(a));  \
        else if (count_free((void *)pointer_to(a)))   \
            CALL(void, original, arity);              \
    }

#include "sampler/alloc/preload/entry_points.h"
