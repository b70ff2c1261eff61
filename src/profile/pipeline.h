/*
 * Takes a recording through its stages, a batch at a time:
 *
 *     read (in order)  ->  unwind (in parallel)  ->  render (in parallel)  ->  commit (in order)
 *
 * Every thread does whichever stage is ready, so the result is the same for any number of them.
 */
#ifndef UNSPOOL_PROFILE_PIPELINE_H
#define UNSPOOL_PROFILE_PIPELINE_H

#include "profile/batch.h"
#include "profile/recording.h"

/* What one thread has for rendering. It lasts until the last commit. */
struct workspace {
    struct arena labels;
    size_t label_allowance; /* How many more bytes of labels may be kept. */
    struct text scratch;
    struct place_names names;
};

/* An output format's part in the pipeline. */
struct sink {
    void *context;
    struct selection selection;
    /* Called by many threads at once. Sets `out->failed` if memory runs out. */
    void (*render)(void *context, const struct batch *batch, struct workspace *workspace,
                   struct text *out);
    bool (*commit)(void *context, struct bytes rendered, unspool_error *error);
};

bool us_run_pipeline(unspool_recording *recording, const struct sink *sink, unspool_error *error);

/*
 * Gives a place the label in `workspace->scratch`, if there is room to keep it, and returns the
 * label either way. One that was not kept lasts until the scratch text changes.
 */
const void *us_keep_label(struct workspace *workspace, const struct place *place);

static inline const void *place_label(const struct place *place)
{
    return atomic_load_explicit(&place->label, memory_order_acquire);
}

#endif
