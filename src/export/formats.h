/* The formats of profile. To add one, write a `profile_writer_fn` and list it in formats.c. */
#ifndef UNSPOOL_EXPORT_FORMATS_H
#define UNSPOOL_EXPORT_FORMATS_H

#include "export/output.h"
#include "profile/model.h"
#include "profile/profiler.h"

struct export_request {
    struct profiler *profiler; /* Its source gives only the samples that are wanted. */
    const unspool_event *event;
    size_t weight; /* The index of the weight to show. */
    bool is_compressed;
    struct output output;
    /* Only for a format that shows several events: those that the source gives beside `event`. */
    const unspool_event *other_events[MOST_MODEL_EVENTS - 1];
    size_t other_event_count;
};

/* Uses up the profiler's source. */
typedef bool profile_writer_fn(const struct export_request *request, unspool_error *error);

profile_writer_fn us_write_folded, us_write_pprof, us_write_firefox, us_write_html;

/* NULL if there is no format of this name. */
profile_writer_fn *us_find_format(const char *name);

/* Whether its reader can switch between events. */
static inline bool shows_several_events(profile_writer_fn *write)
{
    return write == us_write_html;
}

/* A format that needs the whole profile before it can write any of it. */
struct model_format {
    void (*write)(struct model *model, struct text *out);
    bool needs_timeline, is_gzipped;
};

bool us_write_model(const struct export_request *request, struct model_format format,
                    unspool_error *error);

#endif
