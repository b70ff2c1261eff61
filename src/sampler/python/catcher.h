/*
 * Without BPF, nothing can copy Python's frames at the instant of a sample. A catcher comes close:
 * it is a thread on the sampled processor that each sample wakes. The kernel mostly switches to it
 * before the sampled thread has run another instruction, so that thread is held while it is read.
 */
#ifndef UNSPOOL_SAMPLER_PYTHON_CATCHER_H
#define UNSPOOL_SAMPLER_PYTHON_CATCHER_H

#include "sampler/python/tracer.h"

struct catcher;

/* For one of the counters' rings, from what it has yet to drain. NULL if memory ran out. */
struct catcher *us_catcher_new(const struct counters *counters, uint32_t ring,
                               struct interpreters *interpreters);

/* Starts or stops the waking. While it is off, or if it cannot start, samples are traced late. */
void us_switch_catcher(struct catcher *catcher, bool is_on);

/*
 * Sees that the ring's samples up to `head` are traced, and moves all finished traces to `out`.
 * Each is a struct caught_sample, and then held pieces. `settler` is a tracer that serves only for
 * this.
 */
void us_collect_catches(struct catcher *catcher, uint64_t head, struct python_tracer *settler,
                        struct text *out);

struct caught_sample {
    uint64_t time;
    int32_t tid;
    uint32_t size; /* Of its pieces. */
};

/* Accepts NULL. The rings must still be open. */
void us_catcher_free(struct catcher *catcher);

#endif
