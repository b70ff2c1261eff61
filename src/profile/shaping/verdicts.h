/* What a shape says of each name in a model. */
#ifndef UNSPOOL_PROFILE_SHAPING_VERDICTS_H
#define UNSPOOL_PROFILE_SHAPING_VERDICTS_H

#include "profile/shaping/shape.h"

struct verdict {
    uint32_t identity; /* The same for names that are shown alike. 0 until the name is judged. */
    bool is_focused, is_hidden;
};

struct judge {
    const unspool_shape *shape;
    const struct model *model;
    struct verdict *verdicts; /* By the model's strings. */
    struct trial *trials;     /* One for each pattern to focus on, and then for each to hide. */
    struct dict identities;
    struct text shown;
    bool is_out_of_memory;
};

/* Returns false if memory ran out. Free the judge all the same. */
bool us_judge_init(struct judge *judge, const unspool_shape *shape, const struct model *model);
void us_judge_free(struct judge *judge);

/* Both take a string of the model. The shown name lasts until the next call of either. */
struct verdict us_verdict_on(struct judge *judge, uint32_t name);
const char *us_shown_name(struct judge *judge, uint32_t name);

void us_warn_of_idle_patterns(const struct judge *judge, const struct warner *warner,
                              const char *source_name);

#endif
