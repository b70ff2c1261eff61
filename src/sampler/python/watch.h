/* The sampler's part in showing Python's frames. Only the sampler's thread uses it. */
#ifndef UNSPOOL_SAMPLER_PYTHON_WATCH_H
#define UNSPOOL_SAMPLER_PYTHON_WATCH_H

#include "sampler/python/interpreters.h"

/* If BPF takes the samples, `on_change` keeps its table. NULL if memory ran out. */
struct python_watch *us_python_watch_new(const struct counters *counters,
                                         interpreter_change_fn *on_change, void *context);

/* Accepts NULL. The rings must still be open. */
void us_python_watch_free(struct python_watch *watch);

/* ---- Finding interpreters ---- */

/*
 * Takes the records that are new in `counters->changes`. Returns false if memory has run out in any
 * of these functions.
 */
bool us_update_python_watch(struct counters *counters);

/* Rounds should be brief for now, as a new interpreter has no frames until it is found. */
bool us_expects_python(const struct python_watch *watch);

/* Whether any file that was searched for Python holds a runtime, be it of another language. */
bool us_has_met_runtime(const struct python_watch *watch);

/* ---- Traces ---- */

/* Must come before a ring's samples up to `head` are drained. */
void us_trace_python_samples(struct python_watch *watch, uint32_t ring, uint64_t head);

/* Adds the pieces that go just before such a sample, if it has any. They are kept for a while. */
void us_add_python_pieces(struct python_watch *watch, int32_t tid, uint64_t time, struct text *out);

/* Adds held pieces for a thread that the caller knows to be waiting. */
void us_hold_waiting_python_pieces(struct python_watch *watch, int32_t pid, int32_t tid,
                                   bool is_cut, struct text *held);

#endif
