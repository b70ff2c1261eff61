/* A run of samples that goes through the pipeline together. */
#ifndef UNSPOOL_PROFILE_BATCH_H
#define UNSPOOL_PROFILE_BATCH_H

#include "base/prefetch.h"
#include "profile/kernel.h"
#include "profile/sample.h"

struct profiler;

/* A batch must be small enough to stay in a processor's cache from one stage to the next. */
enum {
    MOST_RECORDS_IN_BATCH = 256,
    MOST_CAPTURED_BYTES = 1 << 20,
};

struct batch {
    uint64_t number;     /* From 1. */
    size_t most_samples; /* What is left of a limit on feeding. */
    VEC(struct sample) samples;
    VEC(unspool_frame) frames;              /* Leaf first. Each one's tag is its struct location. */
    VEC(unspool_space *) spaces;            /* Those that the samples point to. */
    VEC(struct process_runtime *) runtimes; /* The same. */
    VEC(struct language_step) language_steps;
    bool needs_kernel_names;

    /* The source sets these. */
    void *source_data;             /* NULL in a new batch, and kept when the batch is used again. */
    size_t other_count;            /* Records in `source_data` that are not samples. */
    size_t captured_size;          /* Bytes of stack, to keep a batch within a processor's cache. */
    uint64_t progress;             /* How many of the source's bytes have been read. */
    struct kernel_identity kernel; /* What the source has said of its kernel up to this batch. */
};

/*
 * Adds a sample with its thread's name and mappings as they are now, unless the profiler's filter
 * leaves it out. Returns false if memory ran out.
 */
bool us_batch_add(struct batch *batch, struct profiler *profiler, const struct sample *sample);

bool us_batch_is_full(const struct batch *batch, const struct profiler *profiler);

static inline bool batch_is_empty(const struct batch *batch)
{
    return !batch->samples.count && !batch->other_count;
}

static inline const unspool_frame *frames_of_sample(const struct batch *batch,
                                                    const struct sample *sample)
{
    return batch->frames.items + sample->first_frame;
}

/* Starts to fetch the locations of a sample, if the batch has one with this index. */
static inline void prefetch_locations(const struct batch *batch, size_t index)
{
    if (index >= batch->samples.count)
        return;
    const struct sample *sample = &batch->samples.items[index];
    for (size_t i = 0; i < sample->frame_count; i++)
        prefetch(frames_of_sample(batch, sample)[i].tag);
}

/* Frees what only the walks need: the captured stacks and the address spaces. */
void us_batch_end_walks(struct batch *batch, const struct profiler *profiler);

/* Frees the batch itself too. */
void us_batch_free(struct batch *batch, const struct profiler *profiler);

#endif
