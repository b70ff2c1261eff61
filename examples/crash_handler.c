/* Prints the stack of a crash, with names and lines. With any argument, it overflows its stack. */
#include <stdio.h>
#include <stdlib.h>

#include <unspool/backtrace.h>

static int *volatile nowhere = (int *)16; /* NOLINT(performance-no-int-to-ptr) */

static inline __attribute__((always_inline)) int look_up(void)
{
    return *nowhere;
}

static __attribute__((noinline)) int add_up(int levels)
{
    volatile int sum = levels ? add_up(levels - 1) : look_up();
    return sum;
}

int main(int argc, __attribute__((unused)) char **argv)
{
    unspool_error error;
    if (!unspool_crash_handler_install(NULL, &error)) {
        fprintf(stderr, "%s\n", error.message);
        return EXIT_FAILURE;
    }
    volatile int sum = add_up(argc > 1 ? INT32_MAX : 1);
    return sum;
}
