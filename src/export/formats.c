#include "export/formats.h"

#include <strings.h>

#include "export/gzip.h"
#include "profile/model_builder.h"
#include "profile/model_dates.h"
#include "profile/shaping/shape.h"

static const struct {
    const char *name;
    profile_writer_fn *write;
} formats[] = {
    {"folded", us_write_folded},     {"pprof", us_write_pprof}, {"firefox", us_write_firefox},
    {"html", us_write_html},         {"svg", us_write_svg},     {"otlp", us_write_otlp},
    {"interval", us_write_interval},
};

profile_writer_fn *us_find_format(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        if (strcasecmp(name, formats[i].name) == 0)
            return formats[i].write;
    }
    return NULL;
}

static void add_events(const struct export_request *request, struct model *model)
{
    const struct sample_source *source = request->profiler->source;
    model->is_out_of_memory |= !vec_push(&model->events, request->event);
    for (size_t i = 0; i < request->other_event_count; i++)
        model->is_out_of_memory |= !vec_push(&model->events, request->other_events[i]);
    for (size_t i = 0; i < source->heap_level_count; i++)
        model->is_out_of_memory |= !vec_push(&model->heap_levels, source->heap_levels[i]);
}

bool us_build_model(const struct export_request *request, struct model *model, unspool_error *error)
{
    if (request->load)
        return request->load(request->load_context, model, error);
    add_events(request, model);
    if (model->is_out_of_memory)
        return us_fail_memory(error);
    struct model_builder builder = {model, .profiler = request->profiler};
    struct sink sink = us_model_sink(&builder);
    bool is_built = profiler_feed_all(request->profiler, &sink, error);
    us_model_builder_clear(&builder);
    us_model_add_lost(model, request->profiler->source->lost_count,
                      request->profiler->source->host);
    us_date_model(model, request->profiler->source);
    return is_built;
}

/* Builds and shapes the request's model as need be, in `own`. NULL on failure. */
static struct model *model_to_write(const struct export_request *request, struct model *own,
                                    unspool_error *error)
{
    struct model *model = request->model ? request->model : own;
    if (!request->model && !us_build_model(request, own, error))
        return NULL;
    if (!shape_of_request(request))
        return model;
    const struct profiler *profiler = request->profiler;
    struct model shaped;
    bool is_shaped = us_shape_model(profiler->options.shape, model, &shaped, &profiler->warner,
                                    profiler->source->name, error);
    us_model_clear(own);
    *own = shaped;
    return is_shaped ? own : NULL;
}

bool us_write_model(const struct export_request *request, struct model_format format,
                    unspool_error *error)
{
    struct model own = {request->event, request->weight, .has_lines = !format.needs_only_names,
                        .has_timeline = format.needs_timeline};
    struct text out = {0};
    struct model *model = model_to_write(request, &own, error);
    bool is_done = model != NULL;
    if (model && format.stream) {
        is_done = format.stream(model, &request->output, error);
    } else if (model) {
        if (format.write_for)
            format.write_for(request, model, &out);
        else
            format.write(model, &out);
        out.failed |= model->is_out_of_memory;
    }
    us_model_clear(&own);
    is_done = is_done && (!format.is_gzipped || out.failed || us_gzip(&out, error)) &&
              output_flush(&request->output, &out, error);
    us_text_free(&out);
    return is_done;
}
