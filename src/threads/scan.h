/* Guessing a frame's caller where no rule gives it, from the return addresses on the stack. */
#ifndef UNSPOOL_THREADS_SCAN_H
#define UNSPOOL_THREADS_SCAN_H

#include "threads/target.h"

struct scanner {
    struct target *target;
    const struct arch *arch;
    unspool_walker *walker;                          /* Its walk in hand is lost. */
    size_t words_read, callers_tried, calls_checked; /* For all threads, as each has a limit. */
};

/* A frame that a walk can begin at. */
struct scanned_frame {
    uint64_t address, sp;
    uint64_t fp; /* 0 if it is unknown. */
};

/* Whether a walk that ended so at this frame may have callers that a scan can find. */
bool us_may_scan_after(const unspool_frame *last, unspool_end end);

/*
 * Finds the likeliest caller of `last`, where the walker's walk has just ended. `thread` is the
 * snapshot that the thread's first walk began with. Opens binaries as it needs them.
 */
bool us_scan_for_caller(struct scanner *scanner, const unspool_snapshot *thread,
                        const unspool_frame *last, struct scanned_frame *caller);

/* Begins a walk at that frame. `registers` is room that must outlast the walk. */
void us_walk_from_scanned(unspool_walker *walker, const unspool_snapshot *thread,
                          struct scanned_frame frame, unspool_registers *registers);

#endif
