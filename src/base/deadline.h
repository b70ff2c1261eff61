#ifndef UNSPOOL_BASE_DEADLINE_H
#define UNSPOOL_BASE_DEADLINE_H

#include <time.h>

/* By the wall clock, as POSIX's timed waits expect. The delay must be less than a second. */
static inline struct timespec deadline_after(long nanoseconds)
{
    const long second = 1000000000;
    struct timespec deadline;
    timespec_get(&deadline, TIME_UTC);
    deadline.tv_nsec += nanoseconds;
    deadline.tv_sec += deadline.tv_nsec / second;
    deadline.tv_nsec %= second;
    return deadline;
}

#endif
