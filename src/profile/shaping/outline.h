/* A model's call tree after hiding and folding. Its nodes still have the model's own frames. */
#ifndef UNSPOOL_PROFILE_SHAPING_OUTLINE_H
#define UNSPOOL_PROFILE_SHAPING_OUTLINE_H

#include "profile/shaping/verdicts.h"

/* What has become of one of the model's nodes. */
struct outcome {
    uint32_t node;   /* Of the outline. NO_ID if every frame up to the root is hidden. */
    bool is_focused; /* A frame up to the root matches, even if it is hidden. */
    bool shows_code; /* Something other than markers is left. */
};

struct outline {
    VEC(struct model_node) nodes; /* Some may lie on no sample's stack. */
    struct outcome *outcomes;     /* By the model's nodes. */
};

/* Returns false if memory ran out. Free the outline all the same. */
bool us_outline_model(struct outline *outline, struct judge *judge);
void us_outline_free(struct outline *outline);

#endif
