/*
 * On 32-bit Windows a callee may pop its arguments, and a few helpers make or remove their caller's
 * frame. So following a path past a call means reading the callee too.
 */
#ifndef UNSPOOL_UNWIND_ANALYSIS_CALLEES_H
#define UNSPOOL_UNWIND_ANALYSIS_CALLEES_H

#include "unwind/analysis/tracker.h"

struct callee_reader {
    unspool_module *module;
    unsigned budget;   /* Of instructions. */
    bool is_frameless; /* The caller is known to keep no frame pointer. */
    bool may_guess;    /* That a call which cannot be read leaves the frame as its table has it. */
};

struct callee_reader us_callee_reader(unspool_module *module, bool is_frameless, bool may_guess);

/* Whether the call before this address is to a helper that takes its caller's frame down. */
bool us_callee_drops_frame(unspool_module *module, const struct arch *arch,
                           uint64_t return_address);

/* Applies what the call before this address has done to sp and fp, once it has returned. */
void us_track_return(struct callee_reader *reader, uint64_t return_address, bool is_from_entry,
                     struct tracker *tracker);

#endif
