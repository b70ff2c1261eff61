/* Finds the start of a stripped function that has no way to a return, on Arm and aarch64. */
#ifndef UNSPOOL_UNWIND_ANALYSIS_PROLOGUES_H
#define UNSPOOL_UNWIND_ANALYSIS_PROLOGUES_H

#include "unwind/analysis/paths.h"

enum {
    FURTHEST_PROLOGUE = 4096,
};

/* Takes the function to start at an earlier push of the link register that leads to the address. */
bool us_analyse_from_prologue(struct path_search *search, uint64_t address,
                              unspool_address_kind kind, struct row *row);

#endif
