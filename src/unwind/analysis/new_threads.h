/*
 * clone() returns twice, and the new thread runs on an empty stack. For a few instructions it is
 * in the same code as its parent, and only the system call's result tells the two apart.
 */
#ifndef UNSPOOL_UNWIND_ANALYSIS_NEW_THREADS_H
#define UNSPOOL_UNWIND_ANALYSIS_NEW_THREADS_H

#include "unwind/analysis/analysis.h"

enum clone_part {
    CLONE_PART_NONE,
    CLONE_PART_SHARED, /* A root if the result is zero. */
    CLONE_PART_CHILD,  /* A root. */
};

/* Needs no symbols. For a return address, pass the address itself. */
enum clone_part us_part_of_clone(unspool_module *module, const struct arch *arch,
                                 uint64_t link_address, unspool_address_kind kind,
                                 struct analysis_room *room);

#endif
