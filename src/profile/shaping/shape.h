/* From a model to its shaped copy. Every output is shaped here. */
#ifndef UNSPOOL_PROFILE_SHAPING_SHAPE_H
#define UNSPOOL_PROFILE_SHAPING_SHAPE_H

#include <unspool/shape.h>

#include "profile/model.h"
#include "profile/shaping/pattern.h"

/* The leaf of a stack that has no frame left. */
#define HIDDEN_NAME "[hidden]"

struct patterns {
    struct pattern *items;
    size_t count;
};

struct unspool_shape {
    struct patterns focus, hide;
    uint64_t flags;
};

/*
 * Fills in `shaped`, which the caller clears even after a failure. A pattern that matches nothing
 * is reported to the warner, which may be NULL, under the name of the model's source.
 */
bool us_shape_model(const unspool_shape *shape, const struct model *model, struct model *shaped,
                    const struct warner *warner, const char *source_name, unspool_error *error);

#endif
