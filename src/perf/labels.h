/*
 * What perf's call chains cannot say: how each frame was found, and why the walk ended. It follows
 * a sample's raw payload, which perf ignores. docs/stored-format.md defines it, for good.
 */
#ifndef UNSPOOL_PERF_LABELS_H
#define UNSPOOL_PERF_LABELS_H

#include <unspool/unwind.h>

#include "base/text.h"

enum {
    FRAME_IS_RETURN = 1 << 7,
};

struct stack_labels {
    unspool_end end;
    bool is_unwound; /* From a copy of the stack, not from a chain that the kernel made. */
    bool was_copy_full;
    bool is_continued;             /* The chain has only the inner frames. See continuation.h. */
    bool is_continuation_in_notes; /* Otherwise the continuation ends the labels. */
};

static inline uint8_t label_of_frame(const unspool_frame *frame)
{
    return (uint8_t)(frame->method | (frame->kind == UNSPOOL_ADDRESS_RETURN ? FRAME_IS_RETURN : 0));
}

/* Returns the payload without its labels. Those are empty unless they are of a known version. */
struct bytes us_split_off_labels(struct bytes raw, struct bytes *labels);

struct stack_labels us_read_stack_labels(struct cursor *labels);

/* `frame` must hold the sp of the frame before, or 0. */
void us_read_frame_labels(struct cursor *labels, unspool_frame *frame);

/*
 * Adds the labels of a chain of `frame_count` user frames to `out`, with the continuation that was
 * gathered from notes in its place at their end.
 */
void us_add_labels_with_continuation(struct text *out, struct bytes labels, size_t frame_count,
                                     struct bytes gathered);

/*
 * Finds the continuation in labels that end with it, and returns how many frames it has. Gives 0 if
 * it is damaged or missing.
 */
size_t us_find_continuation(struct bytes labels, size_t frame_count, struct bytes *continuation);

size_t us_size_of_frame_labels(const unspool_frame *frame, uint64_t sp_before);

/* Adds a sample's whole raw field: its size, the payload, and the labels of its user frames. */
void us_add_labelled_payload(struct text *out, struct bytes payload, struct stack_labels stack,
                             const unspool_frame *frames, size_t count, struct bytes continuation);

#endif
