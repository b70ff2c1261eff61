/* The outermost frames of threads and fibers that no table marks as such. */
#ifndef UNSPOOL_UNWIND_ROOTS_H
#define UNSPOOL_UNWIND_ROOTS_H

#include "unwind/walker.h"

/* For a return address, pass the address itself, and whether its call's row covers it too. */
bool us_is_unmarked_root(unspool_module *module, const struct arch *arch, uint64_t link_address,
                         unspool_address_kind kind, bool is_inside_row, struct row *scratch);

/* Whether a frame is a fiber's first, given that its caller proved not to be in code. */
bool us_starts_fiber(unspool_walker *walker, const unspool_frame *frame,
                     const struct position *caller);

bool us_is_in_function(unspool_module *module, uint64_t link_address, const char *name);

static inline void describe_root(const struct arch *arch, uint64_t instruction, struct row *row)
{
    begin_row(arch, instruction, UNSPOOL_METHOD_INSTRUCTIONS, row);
    row->end_of_walk = UNSPOOL_END_ROOT;
}

#endif
