/*
 * Keeps a live recording's samples going to disk while its reading waits for a JIT's log. A second
 * reading, the preview, then runs on a thread of its own. It waits for nothing, so its stacks may
 * be cut in generated code. Its records are dropped as soon as the first reading writes again.
 */
#ifndef UNSPOOL_PERF_DATA_PREVIEW_H
#define UNSPOOL_PERF_DATA_PREVIEW_H

#include "perf/data/data.h"

/*
 * Writes a preview's records after those before, and may change the text. With NULL, it drops them
 * all. Returns false on failure.
 */
typedef bool preview_output_fn(void *context, struct text *records);

/* Call it before the first sample is read. Returns NULL if memory ran out. */
struct previewer *us_previewer_new(const struct data_request *request, preview_output_fn *output,
                                   void *context);

/*
 * The first reading writes each batch between these two, and `output` is not called meanwhile. The
 * first ends any preview and drops its records, and returns false if `output` has ever failed.
 */
bool us_previewer_pause(struct previewer *previewer);
void us_previewer_resume(struct previewer *previewer, size_t side_band_count);

/* Leaves any preview's records as they are. Accepts NULL. */
void us_previewer_free(struct previewer *previewer);

#endif
