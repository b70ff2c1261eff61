/* The samples of intervals as text, laid out as `perf script` does. */
#ifndef UNSPOOL_INTERVALS_LISTING_H
#define UNSPOOL_INTERVALS_LISTING_H

#include "export/output.h"
#include "profile/model.h"

/* `flags` are those of unspool_script_options. The model must have lines and a timeline. */
bool us_list_samples(const struct model *model, uint64_t flags, const struct output *output,
                     unspool_error *error);

#endif
