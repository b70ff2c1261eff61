#include "base/once.h"

#include <sched.h>
#include <time.h>

enum {
    YIELDS_BEFORE_SLEEPING = 200,
    SLEEP_NANOSECONDS = 50 * 1000,
};

bool us_once_claim(struct once *once)
{
    unsigned char expected = ONCE_NOT_STARTED;
    if (atomic_compare_exchange_strong(&once->state, &expected, ONCE_RUNNING))
        return true;
    /* Most of this work takes microseconds, and a mutex for each piece would cost 40 bytes. */
    for (unsigned tries = 0; !once_is_done(once); tries++) {
        if (tries < YIELDS_BEFORE_SLEEPING)
            sched_yield();
        else
            nanosleep(&(struct timespec){.tv_nsec = SLEEP_NANOSECONDS}, NULL);
    }
    return false;
}

void us_once_end(struct once *once)
{
    atomic_store_explicit(&once->state, ONCE_DONE, memory_order_release);
}
