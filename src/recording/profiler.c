/* The public profiler: a recording's own profiler, with a model as its sink. */
#include <inttypes.h>
#include <stdlib.h>

#include "profile/call_graph.h"
#include "profile/model_builder.h"
#include "profile/shaping/shape.h"
#include "recording/recording.h"

struct unspool_profiler {
    unspool_recording *recording;
    struct model model;
    struct model_builder builder;
    struct sink sink;
    bool warns_of_other_events;
    uint64_t lost_before_reset;
};

unspool_profiler *unspool_profiler_new(unspool_recording *recording,
                                       const unspool_profiler_options *given, unspool_error *error)
{
    unspool_profiler_options options;
    if (!us_read_options(&options, sizeof options, given, error))
        return NULL;
    if (options.weight >= MOST_WEIGHTS) {
        us_fail(error, UNSPOOL_ERROR_ARGUMENT, "no event has a weight %" PRIu64, options.weight);
        return NULL;
    }
    const unspool_event *event = us_choose_event(recording, options.event, error);
    if (!event)
        return NULL;
    unspool_profiler *profiler = malloc(sizeof *profiler);
    if (!profiler) {
        us_fail_memory(error);
        return NULL;
    }
    *profiler = (unspool_profiler){
        .recording = recording,
        .model = {event, .weight = (size_t)options.weight},
        .builder = {&profiler->model, .profiler = &recording->profiler},
        .sink = us_model_sink(&profiler->builder),
        .warns_of_other_events = !options.event,
    };
    us_profiler_set_budget(&recording->profiler,
                           options.memory_budget ? options.memory_budget : DEFAULT_MEMORY_BUDGET);
    us_input_allow_interruption(&recording->source.reader.input, &recording->profiler.is_cancelled);
    return profiler;
}

void unspool_profiler_free(unspool_profiler *profiler)
{
    if (!profiler)
        return;
    us_model_builder_clear(&profiler->builder);
    us_model_clear(&profiler->model);
    free(profiler);
}

unspool_feeding unspool_profiler_feed(unspool_profiler *profiler, uint64_t most_samples,
                                      unspool_error *error)
{
    unspool_feeding result = us_profiler_feed(&profiler->recording->profiler, &profiler->sink,
                                              most_samples ? most_samples : UINT64_MAX, error);
    profiler->model.lost_count =
        profiler->recording->source.base.lost_count - profiler->lost_before_reset;
    if (result == UNSPOOL_FEEDING_ENDED && profiler->warns_of_other_events) {
        us_warn_of_other_events(profiler->recording, profiler->model.event);
        profiler->warns_of_other_events = false;
    }
    return result;
}

void unspool_profiler_cancel(unspool_profiler *profiler)
{
    profiler->recording->profiler.is_cancelled = true;
}

unspool_profile *unspool_profiler_copy_profile(const unspool_profiler *profiler,
                                               unspool_error *error)
{
    const struct profiler *core = &profiler->recording->profiler;
    if (!core->options.shape)
        return us_profile_of_model(&profiler->model, error);
    /* Until the end, a pattern may yet match. */
    struct model shaped;
    bool is_shaped =
        us_shape_model(core->options.shape, &profiler->model, &shaped,
                       core->has_finished ? &core->warner : NULL, core->source->name, error);
    unspool_profile *profile = is_shaped ? us_profile_of_model(&shaped, error) : NULL;
    us_model_clear(&shaped);
    return profile;
}

void unspool_profiler_reset(unspool_profiler *profiler)
{
    us_model_builder_clear(&profiler->builder);
    us_model_clear(&profiler->model);
    profiler->lost_before_reset = profiler->recording->source.base.lost_count;
    us_profiler_reset(&profiler->recording->profiler, &profiler->sink);
}
