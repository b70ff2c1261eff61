/* From the BPF program's messages to perf's records. */
#ifndef UNSPOOL_SAMPLER_BPF_RECORDS_H
#define UNSPOOL_SAMPLER_BPF_RECORDS_H

#include "sampler/bpf/kernel_names.h"
#include "sampler/sampler.h"

/* Processors send at once, so each hook's pieces of stack wait here until their sample comes. */
struct held_pieces {
    struct text records;
    uint32_t sample_number;
};

struct bpf_translator {
    const struct counters *counters;
    VEC(struct held_pieces) by_sender;
    struct kernel_namer namer;
    uint64_t clock_offset; /* From CLOCK_MONOTONIC to the recording's clock. */

    struct text *out;
    size_t most_size; /* Samples are dropped once `out` has reached it. */
    uint64_t sample_count, dropped_count, without_user_count;
};

struct whole_sample {
    struct bpf_sample head;
    struct bytes chain;
    struct text *pieces; /* See held_pieces.h. */
    uint32_t wait_flags; /* For the payload of a blocked span. */
};

/* Returns true if the message completes a sample, which lasts until the next call. */
bool us_gather_message(struct bpf_translator *translator, struct bytes message,
                       struct whole_sample *sample);

struct whole_sample us_read_bpf_sample(struct cursor *cursor, struct text *pieces);

/* Adds its records to `out`. */
void us_add_bpf_sample(struct bpf_translator *translator, const struct whole_sample *sample);

void us_translator_free(struct bpf_translator *translator);

#endif
