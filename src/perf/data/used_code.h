/*
 * Narrows the logs of JITs to the code that a recording's frames use. It goes by address, as a log
 * may be written long after the samples that it names.
 */
#ifndef UNSPOOL_PERF_DATA_USED_CODE_H
#define UNSPOOL_PERF_DATA_USED_CODE_H

#include "profile/stored_names.h"

/* A zeroed one is empty. */
struct used_code {
    /* Of all processes together, as a child of fork() has frames in its parent's code. */
    struct map address_set;
    VEC(uint64_t) addresses;
    size_t sorted_count;
    struct text entries; /* Those of the logs that have been kept. */
};

/* If memory runs out here, us_keep_used_code() reports it. */
void us_use_address(struct used_code *used, uint64_t address);

/* Adds to the entries. Returns false if memory ran out. */
bool us_keep_used_code(struct used_code *used, const struct stored_log *log,
                       const struct warner *warner);

void us_used_code_free(struct used_code *used);

#endif
