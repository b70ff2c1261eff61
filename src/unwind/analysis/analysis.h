/*
 * A rule for code that has no table, found by reading its instructions.
 *
 * Where the function's start is known, a path from there to the address shows what has been pushed.
 * Otherwise a path from the address to a return shows what will be popped. Either way the code is
 * decoded forward, along branches, so that data and operands are never taken for instructions.
 */
#ifndef UNSPOOL_UNWIND_ANALYSIS_ANALYSIS_H
#define UNSPOOL_UNWIND_ANALYSIS_ANALYSIS_H

#include "unwind/arch/arch.h"

/* Fills in a row that has only its addresses so far, and the function's start if a table gave it.
 * Allocates nothing. Thread-safe. */
bool us_analyse(unspool_module *module, const struct arch *arch, uint64_t link_address,
                unspool_address_kind kind, struct row *row);

#endif
