/*
 * Calls that never return. What follows one is data or another function, so a path that went on
 * there would describe the wrong frame.
 */
#ifndef UNSPOOL_UNWIND_ANALYSIS_DEAD_ENDS_H
#define UNSPOOL_UNWIND_ANALYSIS_DEAD_ENDS_H

#include "unwind/analysis/paths.h"

/* `callee` is 0 if the call is indirect. */
bool us_call_may_return(const struct path_search *search, uint64_t callee, uint64_t return_address);

/* Whether the x86 call before this address is to a frameless helper that plainly returns. */
bool us_call_must_return(const struct path_search *search, uint64_t return_address);

#endif
