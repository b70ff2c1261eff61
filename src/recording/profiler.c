/* The public profiler: a recording's own profiler, with a model as its sink. */
#include <inttypes.h>
#include <stdlib.h>

#include "export/formats.h"
#include "profile/call_graph.h"
#include "profile/model_builder.h"
#include "profile/model_dates.h"
#include "profile/model_sum.h"
#include "profile/shaping/shape.h"
#include "recording/recording.h"

struct unspool_profiler {
    unspool_recording *recording;
    struct model model;
    VEC(struct model) intervals; /* Those set aside, the oldest first. */
    struct model_builder builder;
    struct sink sink;
    bool is_writable, warns_of_other_events;
    uint64_t lost_before_reset;
};

unspool_profiler *unspool_profiler_new(unspool_recording *recording,
                                       const unspool_profiler_options *given, unspool_error *error)
{
    unspool_profiler_options options;
    if (!us_read_options(&options, sizeof options, given, error) ||
        !us_check_flags(options.flags, UNSPOOL_PROFILER_AWAIT_LOGS, error))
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
    bool is_writable = options.flags & UNSPOOL_PROFILER_WRITABLE;
    *profiler = (unspool_profiler){
        .recording = recording,
        .model = {event, .weight = (size_t)options.weight,
                  .has_lines = is_writable || (options.flags & UNSPOOL_PROFILER_LINES),
                  .has_timeline = is_writable},
        .builder = {&profiler->model, .profiler = &recording->profiler},
        .sink = us_model_sink(&profiler->builder),
        .is_writable = is_writable,
        .warns_of_other_events = !options.event,
    };
    if (!us_guests_init(&recording->profiler.processes.jit_logs.guests, options.guests,
                        options.guest_count, error)) {
        free(profiler);
        return NULL;
    }
    recording->profiler.binaries.reports_unnamed = true;
    recording->profiler.processes.reads_cgroups =
        is_writable && recording->source.base.origin.is_watched;
    if (options.flags & UNSPOOL_PROFILER_AWAIT_LOGS)
        profiler_await_logs(&recording->profiler, AWAIT_ALL_LOGS);
    us_profiler_set_budget(&recording->profiler,
                           options.memory_budget ? options.memory_budget : DEFAULT_MEMORY_BUDGET);
    us_input_allow_interruption(&recording->source.reader.input, &recording->profiler.is_cancelled);
    return profiler;
}

static void keep_last_intervals(unspool_profiler *profiler, size_t most)
{
    if (profiler->intervals.count <= most)
        return;
    struct model *intervals = profiler->intervals.items;
    size_t dropped = profiler->intervals.count - most;
    for (size_t i = 0; i < dropped; i++)
        us_model_clear(&intervals[i]);
    memmove(intervals, intervals + dropped, most * sizeof *intervals);
    profiler->intervals.count = most;
}

void unspool_profiler_free(unspool_profiler *profiler)
{
    if (!profiler)
        return;
    us_model_builder_clear(&profiler->builder);
    us_model_clear(&profiler->model);
    keep_last_intervals(profiler, 0);
    free(profiler->intervals.items);
    us_guests_free(&profiler->recording->profiler.processes.jit_logs.guests);
    free(profiler);
}

static unspool_feeding feed(unspool_profiler *profiler, uint64_t max_samples, unspool_error *error)
{
    unspool_recording *recording = profiler->recording;
    struct model *model = &profiler->model;
    if (recording->folded || recording->intervals) {
        bool is_taken = recording->folded ? us_take_folded_model(recording, model, error)
                                          : us_take_interval_model(recording, model, error);
        return is_taken ? UNSPOOL_FEEDING_ENDED : UNSPOOL_FEEDING_FAILED;
    }
    unspool_feeding result = us_profiler_feed(&recording->profiler, &profiler->sink,
                                              max_samples ? max_samples : UINT64_MAX, error);
    const struct sample_source *source = &recording->source.base;
    us_model_add_lost(model, source->lost_count - profiler->lost_before_reset - model->lost_count,
                      source->host);
    us_date_model(model, source);
    return result;
}

unspool_feeding unspool_profiler_feed(unspool_profiler *profiler, uint64_t max_samples,
                                      unspool_error *error)
{
    unspool_feeding result = feed(profiler, max_samples, error);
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

/* ---- The profile so far ---- */

/* The model of all that is kept, shaped. It may be `made`, which the caller clears in any case. */
static const struct model *whole_model(const unspool_profiler *profiler, struct model *made,
                                       unspool_error *error)
{
    const struct profiler *core = &profiler->recording->profiler;
    const struct model *model = &profiler->model;
    *made = (struct model){0};
    if (profiler->intervals.count) {
        us_sum_models(made, profiler->intervals.items, profiler->intervals.count, model);
        model = made;
    }
    if (model->is_out_of_memory) {
        us_fail_memory(error);
        return NULL;
    }
    if (!core->options.shape)
        return model;
    /* Until the end, a pattern may yet match. */
    struct model shaped;
    bool is_shaped =
        us_shape_model(core->options.shape, model, &shaped,
                       core->has_finished ? &core->warner : NULL, core->source->name, error);
    us_model_clear(made);
    *made = shaped;
    return is_shaped ? made : NULL;
}

unspool_profile *unspool_profiler_copy_profile(const unspool_profiler *profiler,
                                               unspool_error *error)
{
    struct model made;
    const struct model *model = whole_model(profiler, &made, error);
    unspool_profile *profile = model ? us_profile_of_model(model, error) : NULL;
    us_model_clear(&made);
    return profile;
}

unspool_profile *unspool_profiler_copy_groups(const unspool_profiler *profiler, uint64_t keys,
                                              unspool_error *error)
{
    if (!us_check_flags(keys, UNSPOOL_GROUP_BY_THREAD, error))
        return NULL;
    if ((keys & (UNSPOOL_GROUP_BY_FILE | UNSPOOL_GROUP_BY_LINE)) && !profiler->model.has_lines) {
        const struct folded_file *folded = profiler->recording->folded;
        if (folded)
            us_fail(error, UNSPOOL_ERROR_ARGUMENT, "%s: folded stacks have no files or lines",
                    folded->name);
        else
            us_fail(error, UNSPOOL_ERROR_ARGUMENT, "files and lines need UNSPOOL_PROFILER_LINES");
        return NULL;
    }
    struct model made;
    const struct model *model = whole_model(profiler, &made, error);
    unspool_profile *profile = model ? us_groups_of_model(model, keys, error) : NULL;
    us_model_clear(&made);
    return profile;
}

bool unspool_profiler_write(const unspool_profiler *profiler, const unspool_profile_options *given,
                            unspool_write_fn *write, void *context, unspool_error *error)
{
    unspool_profile_options options;
    if (!us_read_options(&options, sizeof options, given, error) ||
        !us_check_flags(options.flags, UNSPOOL_PROFILE_KEEP_BINARIES, error))
        return false;
    profile_writer_fn *write_format = us_find_format(options.format ? options.format : "folded");
    if (!write_format)
        return us_fail(error, UNSPOOL_ERROR_ARGUMENT, "a profiler cannot write the format '%s'",
                       options.format);
    if (!profiler->is_writable)
        return us_fail(error, UNSPOOL_ERROR_ARGUMENT, "writing needs UNSPOOL_PROFILER_WRITABLE");
    struct model copy; /* A writer may add to its model. */
    us_sum_models(&copy, profiler->intervals.items, profiler->intervals.count, &profiler->model);
    struct export_request request = {
        .profiler = &profiler->recording->profiler,
        .event = copy.event,
        .weight = copy.weight,
        .is_compressed = options.flags & UNSPOOL_PROFILE_COMPRESSED,
        .output = {write, context},
        .model = &copy,
        .otlp = otlp_request_of(&options),
    };
    bool is_written = copy.is_out_of_memory ? us_fail_memory(error) : write_format(&request, error);
    us_model_clear(&copy);
    return is_written;
}

/* ---- Starting afresh ---- */

void unspool_profiler_reset(unspool_profiler *profiler)
{
    uint64_t end_time = profiler->model.end_time;
    us_model_builder_clear(&profiler->builder);
    us_model_clear(&profiler->model);
    profiler->model.start_time = end_time;
    profiler->lost_before_reset = profiler->recording->source.base.lost_count;
    us_profiler_reset(&profiler->recording->profiler, &profiler->sink);
}

void unspool_profiler_trim(unspool_profiler *profiler, uint64_t bytes)
{
    us_profiler_trim(&profiler->recording->profiler, &profiler->sink, (size_t)MIN(bytes, SIZE_MAX));
}

bool unspool_profiler_set_aside(unspool_profiler *profiler, size_t max_intervals,
                                unspool_error *error)
{
    struct model *model = &profiler->model;
    if (max_intervals) {
        keep_last_intervals(profiler, max_intervals - 1);
        if (!vec_push(&profiler->intervals, *model))
            return us_fail_memory(error);
        uint64_t end_time = model->end_time;
        *model = empty_model_like(model);
        model->end_time = end_time;
    }
    keep_last_intervals(profiler, max_intervals);
    unspool_profiler_reset(profiler);
    return true;
}
