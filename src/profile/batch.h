/* A run of samples that goes through the pipeline together, with all that it needs to. */
#ifndef UNSPOOL_PROFILE_BATCH_H
#define UNSPOOL_PROFILE_BATCH_H

#include "profile/kernel.h"

struct sample {
    struct raw_sample raw;                /* Its bytes are gone once it has been unwound. */
    const struct dict_entry *thread_name; /* NULL if unknown. */
    const unspool_space *space, *kernel_space;

    size_t payload_offset; /* In the batch's `kept`. */

    size_t first_frame, frame_count, kernel_frame_count;
    unspool_end end; /* UNSPOOL_END_NONE if it had no user stack to unwind. */
};

/* A record that is not a sample. */
struct aside {
    size_t position;       /* How many of the batch's samples come before it. */
    struct sample heading; /* Its payload is the record's body, without the origin at its end. */
    uint32_t type;
    uint16_t misc;
    bool passes_filter;
};

/* What a batch is filled with. */
struct selection {
    const bool *events; /* By their index. With NULL, all are. */
    bool wants_stacks;  /* Or only each sample's own address. */
    bool wants_payloads;
    bool wants_no_names;  /* So the kernel's symbols are not loaded. */
    uint32_t aside_types; /* A bit for each type of record. */
};

struct batch {
    uint64_t number; /* From 1. */
    VEC(struct sample) samples;
    VEC(unspool_frame) frames; /* Leaf first. Each tag is a struct place. */
    VEC(struct aside) asides;
    struct text kept;
    bool has_kernel_frames;
    uint64_t progress;             /* How many of the recording's bytes had been read by its end. */
    struct kernel_identity kernel; /* As far as it was known by then. */

    VEC(struct block *) blocks;
    VEC(unspool_space *) spaces;
};

/*
 * Fills an empty batch with the next samples that are selected. It stays empty at the end of the
 * recording. One thread at a time. Returns false on failure.
 */
bool us_batch_fill(struct batch *batch, unspool_recording *recording,
                   const struct selection *selection, unspool_error *error);

static inline bool batch_is_empty(const struct batch *batch)
{
    return !batch->samples.count && !batch->asides.count;
}

static inline struct bytes batch_payload(const struct batch *batch, const struct sample *sample)
{
    return bytes_slice(text_bytes(&batch->kept), sample->payload_offset, sample->raw.payload.size);
}

/* Lets go of the raw records and the address spaces. */
void us_batch_release_input(struct batch *batch);

void us_batch_free(struct batch *batch);

#endif
