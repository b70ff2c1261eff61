/*
 * Walking x86's precise samples. The processor reports the sampled instruction, but the kernel
 * takes the other registers and the stack when the interrupt arrives. By then that instruction has
 * run, and perhaps some more: this delay is the skid.
 */
#ifndef UNSPOOL_PROFILE_SKID_H
#define UNSPOOL_PROFILE_SKID_H

#include "unwind/walker.h"

/* What one thread remembers of the instructions that it has decoded. Release it with free(). */
struct skid_cache *us_skid_cache_new(void);

/*
 * As unspool_walk(), for a snapshot whose pc is the sampled instruction. The first frame is always
 * that. `later_pc` is the pc that goes with the other registers, or 0 if it is unknown.
 */
size_t us_walk_with_skid(unspool_walker *walker, struct skid_cache *cache,
                         const unspool_snapshot *snapshot, uint64_t later_pc, unspool_frame *frames,
                         size_t capacity, unspool_end *end);

#endif
