#include "export/formats.h"

#include <strings.h>

#include "export/gzip.h"
#include "profile/model_builder.h"

static const struct {
    const char *name;
    profile_writer_fn *write;
} formats[] = {
    {"folded", us_write_folded},
    {"pprof", us_write_pprof},
    {"firefox", us_write_firefox},
    {"html", us_write_html},
};

profile_writer_fn *us_find_format(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(formats); i++) {
        if (strcasecmp(name, formats[i].name) == 0)
            return formats[i].write;
    }
    return NULL;
}

static bool build_model(struct profiler *profiler, struct model *model, unspool_error *error)
{
    struct model_builder builder = {model, .profiler = profiler};
    struct sink sink = us_model_sink(&builder);
    bool is_built = profiler_feed_all(profiler, &sink, error);
    us_model_builder_clear(&builder);
    model->lost_count = profiler->source->lost_count;
    return is_built;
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

bool us_write_model(const struct export_request *request, struct model_format format,
                    unspool_error *error)
{
    struct model model = {request->event, request->weight, .has_lines = true,
                          .has_timeline = format.needs_timeline};
    struct text out = {0};
    add_events(request, &model);
    bool is_done = model.is_out_of_memory ? us_fail_memory(error)
                                          : build_model(request->profiler, &model, error);
    if (is_done)
        format.write(&model, &out);
    out.failed |= model.is_out_of_memory;
    us_model_clear(&model);
    is_done = is_done && (!format.is_gzipped || out.failed || us_gzip(&out, error)) &&
              output_flush(&request->output, &out, error);
    us_text_free(&out);
    return is_done;
}
