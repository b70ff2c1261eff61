/* Reading the clocks. */
#ifndef UNSPOOL_BASE_POSIX_CLOCK_H
#define UNSPOOL_BASE_POSIX_CLOCK_H

#include <stdint.h>
#include <time.h>

/* In nanoseconds, as all times here are. */
enum {
    MILLISECOND = 1000000,
    SECOND = 1000 * MILLISECOND,
};

static inline uint64_t time_by_clock(clockid_t clock)
{
    struct timespec now = {0};
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * SECOND + (uint64_t)now.tv_nsec;
}

static inline uint64_t monotonic_time(void)
{
    return time_by_clock(CLOCK_MONOTONIC);
}

/* By the wall clock, as POSIX's timed waits expect. */
static inline struct timespec deadline_after(uint64_t nanoseconds)
{
    uint64_t deadline = time_by_clock(CLOCK_REALTIME) + nanoseconds;
    return (struct timespec){.tv_sec = (time_t)(deadline / SECOND),
                             .tv_nsec = (long)(deadline % SECOND)};
}

#endif
