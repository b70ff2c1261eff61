/*
 * Work that the first thread to need it does, while any others wait. A zeroed `once` is not done.
 *
 *     if (once_begin(&thing->indexed)) {
 *         build_index(thing);
 *         us_once_end(&thing->indexed);
 *     }
 *
 * Afterwards the check is one load, with no lock.
 */
#ifndef UNSPOOL_BASE_ONCE_H
#define UNSPOOL_BASE_ONCE_H

#include <stdatomic.h>
#include <stdbool.h>

#include "base/compiler.h"

enum {
    ONCE_NOT_STARTED,
    ONCE_RUNNING,
    ONCE_DONE,
};

struct once {
    atomic_uchar state;
};

bool us_once_claim(struct once *once);
void us_once_end(struct once *once);

static inline bool once_is_done(const struct once *once)
{
    return atomic_load_explicit(&once->state, memory_order_acquire) == ONCE_DONE;
}

/* True if the caller must do the work. False once it has been done. */
static inline bool once_begin(struct once *once)
{
    return UNLIKELY(!once_is_done(once)) && us_once_claim(once);
}

/* Has the work done again when it is next needed. No other thread may be using its result. */
static inline void once_reset(struct once *once)
{
    atomic_store_explicit(&once->state, ONCE_NOT_STARTED, memory_order_relaxed);
}

/* Whether some thread is doing the work now, so that a caller with other work need not wait. */
static inline bool once_is_running(const struct once *once)
{
    return atomic_load_explicit(&once->state, memory_order_relaxed) == ONCE_RUNNING;
}

#endif
