/* An open recording: a source of samples, and the profiler that it feeds. */
#ifndef UNSPOOL_RECORDING_RECORDING_H
#define UNSPOOL_RECORDING_RECORDING_H

#include "intervals/catalog.h"
#include "perf/source.h"
#include "profile/folded_file.h"

struct unspool_recording {
    struct perf_source source;
    struct profiler profiler;
    VEC(const unspool_event *) sampled_events;
    bool is_used;
    struct sample_iterator *iterator; /* NULL unless its samples are taken one at a time. */

    /* For an input that is not perf's, one of these is set, and `source` is not open. */
    struct folded_file *folded;
    struct catalog *intervals;

    /* What the profiler points to. */
    unspool_locator *own_locator;
    char *kallsyms_path;
    struct caller_links *caller_links;
    struct warner late_warner;
};

/* Fails if the recording has been used before, as it can be read only once. */
bool us_recording_use(unspool_recording *recording, unspool_error *error);

/* Fails unless the recording can give whole, unshaped samples. `use` is as in "perf.data". */
bool us_recording_gives_samples(const unspool_recording *recording, const char *use,
                                unspool_error *error);

/* ---- event_choice.c ---- */

/*
 * As us_recording_use(), but leaves only one event's samples wanted: with no name, the first's.
 * Returns the event, or NULL on failure.
 */
const unspool_event *us_choose_event(unspool_recording *recording, const char *name,
                                     unspool_error *error);

/*
 * After us_choose_event(), in a recording of allocations: makes up to `most` other events wanted
 * too, and lists them. Returns how many.
 */
size_t us_choose_other_events(unspool_recording *recording, const unspool_event **others,
                              size_t most);

/* After the last sample, if the user did not name the event: says what was left out. */
void us_warn_of_other_events(const unspool_recording *recording, const unspool_event *chosen);

/* ---- folded_input.c ---- */

/* Reads all of an input that has turned out not to be perf's. */
bool us_open_folded(unspool_recording *recording, unspool_error *error);

/* us_choose_event() for such a recording. */
const unspool_event *us_choose_folded_event(unspool_recording *recording, const char *name,
                                            unspool_error *error);

/* Moves its model into an empty one, whose `weight` is kept. A second call leaves that as it is. */
bool us_take_folded_model(unspool_recording *recording, struct model *model, unspool_error *error);

/* ---- interval_input.c ---- */

/* Lists a folder, or with NULL reads all of an input that has turned out to hold intervals. */
bool us_open_intervals(unspool_recording *recording, const char *folder, unspool_error *error);

/* The event of that name, or with NULL the first. NULL if there is none. */
const unspool_event *us_find_interval_event(const unspool_recording *recording, const char *name);

/* Adds the chosen samples of its event to an empty model. A second call leaves that as it is.
 * The context is the recording. */
bool us_take_interval_model(void *context, struct model *model, unspool_error *error);

void us_warn_of_other_intervals(const unspool_recording *recording, const unspool_event *chosen);

/* ---- samples.c ---- */

void us_sample_iterator_free(struct sample_iterator *iterator);

#endif
