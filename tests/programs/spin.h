/* Keeps the processor busy for a time that does not depend on its speed. */
#include <time.h>

#define FRAME __attribute__((noinline))

static volatile unsigned sink;

/* The count is in memory, so that the caller needs a frame only for its own reasons. */
#define SPIN(rounds)                                    \
    for (unsigned round = 0; round < (rounds); round++) \
    sink += round

static inline double seconds_used(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

#define FOR_SECONDS(seconds) \
    for (double until = seconds_used() + (seconds); seconds_used() < until;)
