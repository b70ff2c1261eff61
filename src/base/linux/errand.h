/*
 * System calls that may never return, as on a dead mount. They cannot be interrupted, so a thread
 * of their own makes them, which is left behind if it stays blocked.
 */
#ifndef UNSPOOL_BASE_LINUX_ERRAND_H
#define UNSPOOL_BASE_LINUX_ERRAND_H

#include <semaphore.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* The first member of a struct on the heap. The caller sets the functions, and zeroes the rest. */
struct errand {
    void (*run)(struct errand *errand);
    void (*discard)(struct errand *errand); /* Frees one that was left behind, once it has run. */

    _Atomic uint64_t place;
    atomic_int tid, state;
    sem_t done;
};

enum errand_end {
    ERRAND_DONE,
    ERRAND_NOT_STARTED, /* errno says why. */
    ERRAND_LEFT_BEHIND, /* It is no longer the caller's. */
};

enum errand_end us_run_errand(struct errand *errand);

/* Whether an errand that was left behind still waits there. A place is any number but 0. */
bool us_is_place_stuck(uint64_t place);

/* For `run`, before a call that may block. Returns false if it should give up instead. */
bool us_errand_may_enter(struct errand *errand, uint64_t place);

#endif
