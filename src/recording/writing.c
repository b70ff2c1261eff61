/* Writing a recording out whole, as perf's text or as a profile. */
#include <strings.h>

#include "export/formats.h"
#include "intervals/listing.h"
#include "perf/data/data.h"
#include "perf/script/script.h"
#include "recording/recording.h"

static bool list_intervals(unspool_recording *recording, const unspool_script_options *options,
                           struct output output, unspool_error *error)
{
    const uint64_t known = UNSPOOL_SCRIPT_NANOSECONDS | UNSPOOL_SCRIPT_NO_STACKS;
    if (options->fields || (options->flags & ~known))
        return us_fail(error, UNSPOOL_ERROR_ARGUMENT,
                       "%s: the agent's intervals have one set of fields, and no header or other "
                       "records",
                       recording->intervals->name);
    struct model model = {us_choose_event(recording, NULL, error), .has_lines = true,
                          .has_timeline = true};
    bool is_done = model.event && us_take_interval_model(recording, &model, error) &&
                   us_list_samples(&model, options->flags, &output, error);
    if (is_done)
        us_warn_of_other_events(recording, model.event);
    us_model_clear(&model);
    return is_done;
}

bool unspool_recording_write_script(unspool_recording *recording,
                                    const unspool_script_options *given, unspool_write_fn *write,
                                    void *context, unspool_error *error)
{
    unspool_script_options options;
    if (!us_read_options(&options, sizeof options, given, error) ||
        !us_check_flags(options.flags, UNSPOOL_SCRIPT_LOST_EVENTS, error))
        return false;
    if (recording->intervals && !recording->profiler.options.shape)
        return list_intervals(recording, &options, (struct output){write, context}, error);
    if (!us_recording_gives_samples(recording, "perf's text", error))
        return false;
    struct script *script = us_script_new(&recording->source, &recording->profiler, &options,
                                          (struct output){write, context}, error);
    bool is_done = script && us_recording_use(recording, error) && us_write_script(script, error);
    us_script_free(script);
    return is_done;
}

/* Makes the recording ready to be stored, and uses it up. */
static bool prepare_to_store(unspool_recording *recording, const unspool_profile_options *options,
                             struct data_request *request, unspool_error *error)
{
    *request = (struct data_request){
        .source = &recording->source,
        .profiler = &recording->profiler,
        .is_compressed = options->flags & UNSPOOL_PROFILE_COMPRESSED,
        .caches_binaries = options->flags & UNSPOOL_PROFILE_CACHE_BINARIES,
        .keeps_binaries = options->flags & UNSPOOL_PROFILE_KEEP_BINARIES,
    };
    if (!us_recording_gives_samples(recording, "perf.data", error))
        return false;
    if (options->guest_count)
        return us_fail(error, UNSPOOL_ERROR_ARGUMENT, "perf.data cannot be narrowed to guests");
    recording->profiler.binaries.reports_unnamed = true;
    profiler_await_logs(&recording->profiler, AWAIT_JITDUMPS);
    return options->event ? us_choose_event(recording, options->event, error) != NULL
                          : us_recording_use(recording, error);
}

/* A second reading repeats every warning, except those about late JIT logs and runtimes. */
static void leave_warnings_to_second_reading(unspool_recording *recording)
{
    struct profiler *profiler = &recording->profiler;
    recording->late_warner = profiler->warner;
    profiler->processes.jit_logs.late_warner = &recording->late_warner;
    profiler->processes.runtime_host.late_warner = &recording->late_warner;
    profiler->warner.warn = profiler->options.warn = NULL;
    profiler->binaries.reports_unnamed = false;
}

bool unspool_recording_store(unspool_recording *recording, const unspool_profile_options *given,
                             unspool_write_at_fn *write_at, void *context, unspool_error *error)
{
    unspool_profile_options options;
    struct data_request request;
    if (!us_read_options(&options, sizeof options, given, error) ||
        !us_check_flags(options.flags, UNSPOOL_PROFILE_INTERMEDIATE, error) ||
        !prepare_to_store(recording, &options, &request, error))
        return false;
    if (options.flags & UNSPOOL_PROFILE_INTERMEDIATE) {
        request.keeps_binaries = true;
        leave_warnings_to_second_reading(recording);
    }
    return us_store_in_place(&request, write_at, context, error);
}

static bool write_format(unspool_recording *recording, const unspool_profile_options *options,
                         struct output output, unspool_error *error)
{
    profile_writer_fn *write = us_find_format(options->format ? options->format : "folded");
    if (!write)
        return us_fail(error, UNSPOOL_ERROR_ARGUMENT, "the format '%s' is not supported",
                       options->format);
    struct export_request request = {
        .profiler = &recording->profiler,
        .weight = options->flags & UNSPOOL_PROFILE_BY_COUNT ? WEIGHT_COUNT : WEIGHT_OWN,
        .is_compressed = options->flags & UNSPOOL_PROFILE_COMPRESSED,
        .output = output,
        .otlp = otlp_request_of(options),
        .load = recording->intervals ? us_take_interval_model : NULL,
        .load_context = recording,
    };
    recording->profiler.binaries.reports_unnamed = true;
    profiler_await_logs(&recording->profiler, AWAIT_ALL_LOGS);
    struct guests *guests = &recording->profiler.processes.jit_logs.guests;
    bool is_done = us_guests_init(guests, options->guests, options->guest_count, error) &&
                   (request.event = us_choose_event(recording, options->event, error));
    if (is_done && shows_several_events(write))
        request.other_event_count =
            us_choose_other_events(recording, request.other_events, COUNT_OF(request.other_events));
    struct model folded = {.weight = request.weight};
    if (is_done && recording->folded)
        is_done = us_take_folded_model(recording, request.model = &folded, error);
    is_done = is_done && write(&request, error);
    us_model_clear(&folded);
    if (is_done && !options->event)
        us_warn_of_other_events(recording, request.event);
    us_guests_free(guests);
    return is_done;
}

bool unspool_recording_write_profile(unspool_recording *recording,
                                     const unspool_profile_options *given, unspool_write_fn *write,
                                     void *context, unspool_error *error)
{
    unspool_profile_options options;
    if (!us_read_options(&options, sizeof options, given, error) ||
        !us_check_flags(options.flags, UNSPOOL_PROFILE_KEEP_BINARIES, error))
        return false;
    struct output output = {write, context};
    if (!options.format || strcasecmp(options.format, "data") != 0)
        return write_format(recording, &options, output, error);
    struct data_request request;
    return prepare_to_store(recording, &options, &request, error) &&
           us_store_in_order(&request, output, error);
}
