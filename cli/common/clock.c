#include <stdatomic.h>

#include "cli.h"

enum {
    ECHO_MILLISECONDS = 250,
};

double seconds_by_clock(clockid_t clock)
{
    struct timespec now = {0};
    clock_gettime(clock, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

bool closely_follows_last_signal(void)
{
    static atomic_uint last_time;
    unsigned time = (unsigned)(uint64_t)(1000 * seconds_by_clock(CLOCK_MONOTONIC));
    return time - atomic_exchange(&last_time, time) < ECHO_MILLISECONDS;
}
