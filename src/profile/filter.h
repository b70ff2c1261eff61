/* Choosing samples by process, thread, name, processor and time. */
#ifndef UNSPOOL_PROFILE_FILTER_H
#define UNSPOOL_PROFILE_FILTER_H

#include <unspool/recording.h>

#include "base/vec.h"
#include "profile/sample.h"

struct number_range {
    uint64_t first, last;
};

/* An empty set holds every number. */
struct number_set {
    VEC(struct number_range) ranges;
};

struct filter {
    bool is_set;
    struct number_set pids, tids, cpus, times;
    struct dict comms;
};

/* On failure, free the filter all the same. */
bool us_filter_init(struct filter *filter, const unspool_recording_options *options,
                    unspool_error *error);
bool us_filter_passes(const struct filter *filter, const struct sample *sample,
                      const struct dict_entry *thread_name);
void us_filter_free(struct filter *filter);

#endif
