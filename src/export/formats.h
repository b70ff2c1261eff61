/* The formats of profile. To add one, write a `profile_writer_fn` and list it in formats.c. */
#ifndef UNSPOOL_EXPORT_FORMATS_H
#define UNSPOOL_EXPORT_FORMATS_H

#include "export/output.h"
#include "profile/model.h"
#include "profile/profiler.h"

/* As in unspool_profile_options. */
struct otlp_request {
    const char *const *attributes;
    size_t attribute_count;
    uint32_t part, part_count;
};

static inline struct otlp_request otlp_request_of(const unspool_profile_options *options)
{
    return (struct otlp_request){options->attributes, options->attribute_count, options->part,
                                 options->part_count};
}

struct export_request {
    struct profiler *profiler; /* Its source gives only the samples that are wanted. */
    const unspool_event *event;
    size_t weight; /* The index of the weight to show. */
    bool is_compressed;
    struct output output;
    /* Only for a format that shows several events: those that the source gives beside `event`. */
    const unspool_event *other_events[MOST_MODEL_EVENTS - 1];
    size_t other_event_count;
    /* If set, it is written in place of the source's samples, and the profiler may be NULL. */
    struct model *model;
    struct otlp_request otlp;
    /* If set, it fills a model in place of the source, as us_build_model() would. */
    bool (*load)(void *context, struct model *model, unspool_error *error);
    void *load_context;
};

static inline const unspool_shape *shape_of_request(const struct export_request *request)
{
    return request->profiler ? request->profiler->options.shape : NULL;
}

/* Uses up the profiler's source. */
typedef bool profile_writer_fn(const struct export_request *request, unspool_error *error);

profile_writer_fn us_write_folded, us_write_pprof, us_write_firefox, us_write_html, us_write_svg,
    us_write_otlp, us_write_interval;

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
    bool needs_timeline, is_gzipped, needs_only_names;
    /* In place of `write`, for an output that may be far larger than the model. */
    bool (*stream)(const struct model *model, const struct output *output, unspool_error *error);
    /* In place of `write`, for a format that has options. */
    void (*write_for)(const struct export_request *request, const struct model *model,
                      struct text *out);
};

/* Adds the source's samples, unshaped, to an empty model. */
bool us_build_model(const struct export_request *request, struct model *model,
                    unspool_error *error);

bool us_write_model(const struct export_request *request, struct model_format format,
                    unspool_error *error);

/* us_write_folded() for a request that is shaped or has a model. It is slower. */
profile_writer_fn us_write_folded_model;

#endif
