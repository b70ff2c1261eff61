/*
 * Measuring waits with no privilege. The kernel's records of switches give every span exactly, but
 * no stack. So at each tick the poller looks in /proc at the threads that have just blocked, and
 * copies their stacks from outside. A wait gets a copy only if it lasted for all of that look.
 */
#ifndef UNSPOOL_SAMPLER_WALL_POLLER_H
#define UNSPOOL_SAMPLER_WALL_POLLER_H

#include "sampler/sampler.h"

struct poller;

/* Call it before the counters are opened. Returns NULL on failure. */
struct poller *us_poller_new(struct counters *counters, const unspool_sampler_options *options,
                             unspool_error *error);

/* Nanoseconds until the next tick is due. */
uint64_t us_poller_delay(const struct poller *poller);

/*
 * Drains the rings into `out`, with the switches turned into samples. Samples are dropped once
 * `out` has reached `most_size`. Returns how many were.
 */
uint64_t us_poller_tick(struct poller *poller, size_t most_size, struct text *out);

/* Call it before the counters are switched off. Ends the spans that are still open. */
uint64_t us_poller_finish(struct poller *poller, struct text *out);

void us_poller_warn(const struct poller *poller, const struct warner *warner);
void us_poller_free(struct poller *poller);

#endif
