/* Continues a cut walk with the frame-pointer chain that the kernel took in the same sample. */
#ifndef UNSPOOL_PROFILE_SPLICE_H
#define UNSPOOL_PROFILE_SPLICE_H

#include "unwind/walker.h"

/*
 * `frames` holds the `count` of the walker's last walk, and `chain` the kernel's user frames. Adds
 * those beyond the walk, if the two agree up to there, and returns the new count. Go's
 * callbacks from C are continued from the copy, too.
 */
size_t us_splice_chain(unspool_walker *walker, struct bytes chain, unspool_frame *frames,
                       size_t count, size_t capacity, unspool_end *end);

#endif
