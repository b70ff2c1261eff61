/* The sink that adds samples to a model. */
#ifndef UNSPOOL_PROFILE_MODEL_BUILDER_H
#define UNSPOOL_PROFILE_MODEL_BUILDER_H

#include "profile/model.h"
#include "profile/profiler.h"

/* To start a builder, zero it and set its model and the profiler that feeds it. */
struct model_builder {
    struct model *model;
    struct profiler *profiler;

    struct dict binary_ids, function_ids, thread_ids, frames_by_names;
    struct map nodes_by_edge, samples_by_stack; /* Each value is an id plus one. */
    uint32_t marker_frames[LAST_END + 1];       /* The same. */
    /* The last sample's stack, from the root on. Most of the next sample's is the same. */
    VEC(struct path_entry) path;
    const struct binary *last_binary;
    uint32_t last_binary_id;
    struct cursor descriptions; /* What is left of those of the batch that is being committed. */
    struct text own_description, key;
    struct location_names names;
    bool has_cut_stacks;
};

struct sink us_model_sink(struct model_builder *builder);

/* Frees the builder's indexes. It can then build an empty model again, if the profiler is reset. */
void us_model_builder_clear(struct model_builder *builder);

#endif
