/* Tracing a thread's Python frames from outside the kernel, as the BPF program does within it. */
#ifndef UNSPOOL_SAMPLER_PYTHON_TRACER_H
#define UNSPOOL_SAMPLER_PYTHON_TRACER_H

#include "sampler/python/interpreters.h"

struct python_tracer;

/* Each thread needs its own, which free() frees. NULL if memory ran out. */
struct python_tracer *us_python_tracer_new(struct interpreters *interpreters);

struct traced_sample {
    int32_t pid, tid;
    bool is_cut; /* As the sample's other pieces say, if it has any. */
    /* The caller has reason to think that the thread has not run since the sample. */
    bool is_held;
    /* If this copy of the stack's innermost bytes is not empty, it must confirm that. */
    uint64_t sp;
    struct bytes stack;
    /*
     * A held thread loses all the time that its trace takes. With this, code objects that have long
     * been the same are not read again, but are noted here for us_settle_doubts().
     */
    struct text *doubts;
};

/* Adds held pieces (see held_pieces.h) with a trace and its new code, if the thread runs Python. */
void us_hold_python_trace(struct python_tracer *tracer, const struct traced_sample *sample,
                          struct text *out);

/*
 * Code that is the same before and after a sample was the same during it. This reads it again, and
 * otherwise marks its trace as late. `traces` are all that `out` held. Returns false if any code
 * has changed, and then the tracer that had the doubts must distrust its code.
 */
bool us_settle_doubts(struct python_tracer *tracer, struct bytes doubts, char *traces);
void us_distrust_python_code(struct python_tracer *tracer);

#endif
