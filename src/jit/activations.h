/* The marks of crossings between host and guests, and sorting a stack's frames by them. */
#ifndef UNSPOOL_JIT_ACTIVATIONS_H
#define UNSPOOL_JIT_ACTIVATIONS_H

#include <unspool/guest.h>

/* How the marks look in this build. */
struct marks {
    uint64_t guest_return, host_return; /* The addresses of their frames. */
    size_t owner_offset;                /* From a guest mark's sp. */
};

void us_measure_marks(struct marks *marks, uint64_t address_mask);

/* An activation's owner is known only at its oldest frame, so its frames are held until then. */
struct owner_filter {
    const struct marks *marks;
    unspool_guest_options options;
    unspool_read_fn *read;
    void *read_context;

    unspool_frame *frames;
    size_t capacity;
    size_t settled, count; /* Either may pass the capacity. */
    bool is_glue_next;
};

/* Takes the next frame, leaf first. Returns UNSPOOL_END_NONE if more are wanted. */
unspool_end us_filter_frame(struct owner_filter *filter, const unspool_frame *frame);

/* Returns the number of frames, and corrects `end` if they did not all fit. */
size_t us_filter_finish(struct owner_filter *filter, unspool_end *end);

#endif
