/* The few compiler extensions that the library relies on. */
#ifndef UNSPOOL_BASE_COMPILER_H
#define UNSPOOL_BASE_COMPILER_H

#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define ALWAYS_INLINE inline __attribute__((always_inline))
#define NOINLINE __attribute__((noinline))
/* For a function whose own frame matters: it is neither inlined, nor cloned, nor split. */
#if defined(__clang__)
#define KEPT_WHOLE __attribute__((noinline))
#else
#define KEPT_WHOLE __attribute__((noipa))
#endif
/* For a function that reads other functions' frames. */
#define UNSANITIZED __attribute__((no_sanitize("address", "thread")))
/* To gcc for Windows, plain "printf" means Microsoft's. */
#if defined(__clang__)
#define PRINTF_LIKE(index) __attribute__((format(printf, index, (index) + 1)))
#else
#define PRINTF_LIKE(index) __attribute__((format(gnu_printf, index, (index) + 1)))
#endif

#define CACHE_LINE 64 /* A wrong size costs only speed. */

#define SMALLEST_PAGE 4096 /* Of any supported system. */

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))

#endif
