/* Finds in a log of allocations and frees which blocks were live at the peak and at the end. */
#ifndef UNSPOOL_PERF_HEAP_LEDGER_H
#define UNSPOOL_PERF_HEAP_LEDGER_H

#include "base/error.h"
#include "base/vec.h"
#include "perf/heap_events.h"
#include "profile/heap_level.h"

/* What is known of the heap as a whole. A finished file keeps it in a feature. */
struct heap_history {
    uint64_t totals[HEAP_CHANGES]; /* By event. */
    VEC(struct heap_level) levels;
};

struct heap_fates {
    VEC(uint8_t) events; /* For each allocation in the log, a bit for each event that has it. */
};

/* Reads the whole recording. A negative `descriptor` means the file at `name`. */
bool us_read_heap_log(const char *name, int descriptor, struct heap_fates *fates,
                      struct heap_history *history, unspool_error *error);

#endif
