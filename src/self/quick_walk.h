/*
 * The inner loop of a backtrace. Its speed is that of one chain of loads, from a return address to
 * its step to the next return address, and of the twenty instructions that run beside that.
 */
#ifndef UNSPOOL_SELF_QUICK_WALK_H
#define UNSPOOL_SELF_QUICK_WALK_H

#include "self/memory.h"
#include "self/shared_steps.h"
#include "unwind/walker.h"

/* A run of frames whose code has one salt, and whose rules have one source. */
struct quick_run {
    const struct shared_steps *steps;
    uint64_t salt;
    uint8_t method;
    uintptr_t address_mask;
    uintptr_t stack_top; /* All from sp up to this can be read. */
};

/* Takes callers for as long as they have quick steps, and returns the end of their frames. */
unspool_frame *us_take_quick_frames(const struct quick_run *run, struct position *at,
                                    unspool_frame *first, const unspool_frame *limit);

#endif
