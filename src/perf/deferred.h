/*
 * With `--call-graph fp,defer`, a sample taken in the kernel ends with a cookie. Its user frames
 * follow in a record of their own, when the thread leaves the kernel. This joins the two.
 */
#ifndef UNSPOOL_PERF_DEFERRED_H
#define UNSPOOL_PERF_DEFERRED_H

#include "perf/sample.h"

/* A zeroed one is empty. */
struct deferrals {
    struct map by_tid;               /* Each thread's waiting samples, newest first. */
    struct waiting_sample *finished; /* Oldest first. */
    size_t held_size;
    struct block *block;
    bool is_out_of_memory;
};

/* Returns false if the sample has no user frames to wait for. */
bool us_deferrals_hold(struct deferrals *deferrals, const struct raw_sample *sample);

/*
 * Ends the wait of a thread's samples. Those with the cookie in `body`, a deferred chain's record,
 * get its frames. Call these two only while no sample is finished.
 */
void us_deferrals_finish(struct deferrals *deferrals, int32_t tid, struct bytes body);
void us_deferrals_finish_all(struct deferrals *deferrals);

/* Takes a finished sample, which lasts until the next call. Returns false if there is none. */
bool us_deferrals_next(struct deferrals *deferrals, struct block_pool *pool,
                       struct raw_sample *sample);

void us_deferrals_free(struct deferrals *deferrals);

#endif
