/* From the BPF program's messages to perf's records. */
#ifndef UNSPOOL_SAMPLER_BPF_RECORDS_H
#define UNSPOOL_SAMPLER_BPF_RECORDS_H

#include "sampler/sampler.h"

/* Processors send at once, so each one's pieces of stack wait here until their sample comes. */
struct held_pieces {
    struct text records;
    uint32_t sample_number;
};

struct translator {
    const struct counters *counters;
    VEC(struct held_pieces) by_cpu;
    uint64_t clock_offset; /* From CLOCK_MONOTONIC to the recording's clock. */

    struct text *out;
    size_t most_size; /* Samples are dropped once `out` has reached it. */
    uint64_t sample_count, dropped_count, without_user_count;
};

void us_translate_message(struct translator *translator, struct bytes message);
void us_translator_free(struct translator *translator);

#endif
