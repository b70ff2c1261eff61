/* Allocations that the compiler can neither remove, merge nor turn into tail calls. */
#include <stdio.h>
#include <stdlib.h>

/* A weak function is never cloned or merged. */
#define SITE __attribute__((noinline, weak))
#define CHECK(condition) \
    ((condition) ? (void)0 : (fputs("failed: " #condition "\n", stderr), exit(99)))

static inline void *used(void *block)
{
    __asm__ volatile("" : "+r"(block) : : "memory");
    return block;
}

/* Defines a function that allocates once. */
/* NOLINTBEGIN(bugprone-macro-parentheses): it is no expression. */
#define DEFINE_SITE(name, allocation) \
    SITE void *name(void)             \
    {                                 \
        return used(allocation);      \
    }
/* NOLINTEND(bugprone-macro-parentheses) */
