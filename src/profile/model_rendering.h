/*
 * The half of the model's sink that runs in parallel. It names locations, and turns a batch into
 * the bytes that model_builder.c commits.
 */
#ifndef UNSPOOL_PROFILE_MODEL_RENDERING_H
#define UNSPOOL_PROFILE_MODEL_RENDERING_H

#include "profile/model_builder.h"

/*
 * A sample is rendered as a heading, and then a token for each frame from the root on. A token is a
 * location's address with an enum trust in its low bits, or else a marker: a small number. Once a
 * location has its frames, the id of the first takes its place, so that committing need not read
 * it.
 */
struct heading {
    struct model_sample sample;
    struct thread_id thread;
    const struct dict_entry *thread_name, *cgroup;
    const struct binary *program;
    size_t token_count;
};

/*
 * A batch is rendered as the size of its samples, the samples, and then a description of each
 * location that it was the first to meet: this, and for each frame from the outermost on its line,
 * its function and its file.
 */
struct description {
    const struct location *location;
    size_t frame_count, size_of_frames;
};

typedef uintptr_t token;

_Static_assert(_Alignof(struct location) >= 8, "a token has three flags");

enum {
    TRUST_BITS = 2,
    TRUST_MASK = (1 << TRUST_BITS) - 1,
    TOKEN_IS_FRAME = 1 << TRUST_BITS,
    FRAME_SHIFT = TRUST_BITS + 1,
    /* A cut stack's marker is its unspool_end. A stack that reaches its root is not cut. */
    MARKER_JOINED = UNSPOOL_END_ROOT,
    LAST_MARKER = LAST_END,
};

/* A location's rendering is not a pointer here, but one of these numbers. */
enum {
    RENDERING_PREPARED = 1, /* Some batch describes it. */
    RENDERING_FIRST_FRAME,  /* Plus the id of its outermost frame. */
};

/* The sink's `render`. Its context is the builder. */
void us_render_for_model(void *context, const struct batch *batch, struct workspace *workspace,
                         struct text *out);

/* Adds a `struct description` and its frames. `names` is overwritten. Thread-safe. */
void us_describe_location(const struct model_builder *builder, const struct location *location,
                          struct location_names *names, struct text *out);

#endif
