/* Choosing samples by process, thread, name, processor, time, state and labels. */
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
    bool omits_last_time;
    uint64_t states;
    struct dict comms;
    struct dict programs, containers, units;
    bool needs_intervals; /* It asks for what only the agent's intervals have. */
};

/* On failure, free the filter all the same. */
bool us_filter_init(struct filter *filter, const unspool_recording_options *options,
                    unspool_error *error);
bool us_filter_passes(const struct filter *filter, const struct sample *sample,
                      const struct dict_entry *thread_name);

/* Each of these is empty if it is unknown. */
bool us_filter_passes_labels(const struct filter *filter, const char *executable,
                             const char *container, const char *unit);

/* From the earliest chosen time to the latest. */
struct number_range us_filter_time_bounds(const struct filter *filter);

/* A stretch of a thread's time. */
struct time_span {
    uint64_t end, length;
};

/* How much of a span lies within the chosen times, and where the last of that ends. */
struct time_span us_filter_part_of_span(const struct filter *filter, const struct sample *sample);

void us_filter_free(struct filter *filter);

#endif
