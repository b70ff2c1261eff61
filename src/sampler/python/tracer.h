/* Tracing a thread's Python frames from outside the kernel, as the BPF program does within it. */
#ifndef UNSPOOL_SAMPLER_PYTHON_TRACER_H
#define UNSPOOL_SAMPLER_PYTHON_TRACER_H

#include <stdlib.h>

#include "sampler/python/interpreters.h"

struct python_tracer;

/* Each thread needs its own, which holds nothing but this many bytes. */
size_t us_python_tracer_size(void);
struct python_tracer *us_init_python_tracer(void *zeros); /* Passes NULL through. */

/* For free(). NULL if memory ran out. */
static inline struct python_tracer *new_python_tracer(void)
{
    return us_init_python_tracer(calloc(1, us_python_tracer_size()));
}

struct traced_sample {
    const struct interpreter *interpreter;
    int32_t pid, tid;
    bool must_not_grow; /* The output has 64 KB or more, and code that does not fit is left out. */
    bool is_cut;        /* As the sample's other pieces say, if it has any. */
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

/* If the thread runs a frame, adds held pieces (see held_pieces.h) with its trace and new code. */
void us_hold_python_trace(struct python_tracer *tracer, const struct traced_sample *sample,
                          struct text *out);

/*
 * Code that is the same before and after a sample was the same during it. This reads it again, and
 * otherwise marks its trace as late. `traces` are all that `out` held. Returns false if any code
 * has changed, and then the tracer that had the doubts must distrust its code.
 */
bool us_settle_doubts(struct python_tracer *tracer, struct interpreters *interpreters,
                      struct bytes doubts, char *traces);
void us_distrust_python_code(struct python_tracer *tracer);

#endif
