/*
 * With `perf record -e sched:sched_switch --switch-events`, a sample has the stack with which a
 * thread leaves its processor, and a later record says when it came back. This joins the two.
 */
#ifndef UNSPOOL_PERF_SWITCH_WAITS_H
#define UNSPOOL_PERF_SWITCH_WAITS_H

#include <unspool/samples.h>

#include "perf/sample.h"

/* A zeroed one is empty. */
struct switch_waits {
    struct map by_tid; /* The sample of each thread that is off its processor. */
    size_t next_open;  /* A slot of that map. */
    struct block *block;
    bool is_out_of_memory;
};

/* Its sample has the time of its end, and its length as the period. It lasts until the next. */
struct ended_wait {
    struct raw_sample sample;
    unspool_thread_state state;
};

void us_begin_switch_wait(struct switch_waits *waits, const struct raw_sample *sample);

/* Takes a record of a switch. Returns true if that ends a wait. */
bool us_take_switch(struct switch_waits *waits, struct block_pool *pool, int32_t tid, uint16_t misc,
                    uint64_t time, struct ended_wait *ended);

/* After the last record: ends one of the waits that are left. Returns false if there is none. */
bool us_end_open_wait(struct switch_waits *waits, struct block_pool *pool, uint64_t time,
                      struct ended_wait *ended);

void us_switch_waits_free(struct switch_waits *waits);

#endif
