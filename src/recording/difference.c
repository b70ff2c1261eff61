/* The public difference: reads two recordings, and sees to it that they can be compared. */
#include "profile/difference/difference.h"

#include <stdlib.h>

#include "export/formats.h"
#include "profile/folded_threads.h"
#include "profile/shaping/shape.h"
#include "recording/recording.h"

/* Two totals are taken to have different units only if that brings them this much closer. */
#define CLEARLY_OTHER_UNIT 100

struct input {
    unspool_recording *recording;
    const char *name;
    const struct folded_file *folded; /* NULL for a real recording. */
    struct model model;
};

static bool read_input(struct input *input, const char *event_name, unspool_error *error)
{
    unspool_recording *recording = input->recording;
    const unspool_event *event = us_choose_event(recording, event_name, error);
    if (!event)
        return false;
    /* With a timeline each sample keeps its own weight, which its variance needs. */
    input->model = (struct model){event, WEIGHT_OWN, .has_timeline = true};
    if (input->folded)
        return us_take_folded_model(recording, &input->model, error);
    recording->profiler.binaries.reports_unnamed = true;
    profiler_await_logs(&recording->profiler, AWAIT_ALL_LOGS);
    struct export_request request = {.profiler = &recording->profiler,
                                     .event = event,
                                     .load = recording->intervals ? us_take_interval_model : NULL,
                                     .load_context = recording};
    if (!us_build_model(&request, &input->model, error))
        return false;
    if (!event_name)
        us_warn_of_other_events(recording, event);
    return input->model.samples.count ||
           us_fail(error, UNSPOOL_ERROR_FORMAT, "%s: it has no samples of %s to compare",
                   input->name, event->name);
}

/* ---- Weights ---- */

static double total_of(const struct model *model, size_t weight)
{
    double total = 0;
    for (size_t i = 0; i < model->samples.count; i++)
        total += (double)model->samples.items[i].weights[weight];
    return total;
}

static double ratio_between(double first, double second)
{
    return MAX(first, second) / MAX(MIN(first, second), 1);
}

/* Without modifiers, such as ":u". */
static struct bytes counter_of(const unspool_event *event)
{
    const char *colon = strrchr(event->name, ':');
    bool has_modifiers = colon && !colon[1 + strspn(colon + 1, "ukhpPGHSD")];
    return bytes_slice(bytes_of_string(event->name), 0,
                       has_modifiers ? (size_t)(colon - event->name) : strlen(event->name));
}

static bool check_events(const struct input *inputs, const struct warner *warner,
                         unspool_error *error)
{
    const struct input *before = &inputs[SIDE_OLD], *after = &inputs[SIDE_NEW];
    const unspool_event *old_event = before->model.event, *new_event = after->model.event;
    if (strcmp(old_event->name, new_event->name) == 0)
        return true;
    if (!bytes_equal(counter_of(old_event), counter_of(new_event)) &&
        !(model_weighs_time(&before->model, WEIGHT_OWN) &&
          model_weighs_time(&after->model, WEIGHT_OWN)))
        return us_fail(error, UNSPOOL_ERROR_FORMAT,
                       "%s is of %s and %s is of %s, which cannot be compared", before->name,
                       old_event->name, after->name, new_event->name);
    us_warn(warner, "%s is of %s, but %s is of %s", before->name, old_event->name, after->name,
            new_event->name);
    return true;
}

/* A folded file has no unit. If it counts samples and the other side does not, that is counted. */
static bool match_folded_weights(const struct input *folded, struct input *other,
                                 const struct warner *warner, unspool_error *error)
{
    if (folded->folded->period != 1)
        return true;
    double total = total_of(&folded->model, WEIGHT_OWN);
    if (ratio_between(total, total_of(&other->model, WEIGHT_OWN)) <=
        CLEARLY_OTHER_UNIT * ratio_between(total, total_of(&other->model, WEIGHT_COUNT)))
        return true;
    if (other->folded && other->folded->is_period_guessed)
        return us_fail(error, UNSPOOL_ERROR_FORMAT,
                       "%s counts samples and %s does not, so they cannot be compared",
                       folded->name, other->name);
    us_warn(warner, "%s only counts its samples, so %s must have been sampled at the same rate",
            folded->name, other->name);
    other->model.weight = WEIGHT_COUNT;
    return true;
}

static bool match_weights(struct input *inputs, const struct warner *warner, unspool_error *error)
{
    for (enum side side = 0; side < SIDES; side++) {
        if (inputs[side].folded &&
            !match_folded_weights(&inputs[side], &inputs[!side], warner, error))
            return false;
    }
    return inputs[SIDE_OLD].folded || inputs[SIDE_NEW].folded ||
           check_events(inputs, warner, error);
}

/* Bytes, faults and instructions are as many on a slow machine as on a fast one. */
static bool depends_on_pace(const struct input *input)
{
    return model_weighs_time(&input->model, WEIGHT_OWN) ||
           strstr(input->model.event->name, "cycles");
}

/* A folded file names no unit. Periods are taken for time, but counts could be of anything. */
static bool allows_drift(const struct input *inputs)
{
    for (enum side side = 0; side < SIDES; side++) {
        if (!inputs[side].folded)
            return depends_on_pace(&inputs[side]);
    }
    return inputs[SIDE_OLD].folded->period != 1 && inputs[SIDE_NEW].folded->period != 1;
}

/* ---- Threads ---- */

/* Whether any of a model's roots is a function of the other. Returns false if memory ran out. */
static bool find_shared_root(const struct model *model, const struct model *other, bool *is_shared)
{
    bool *is_function = calloc(other->strings.count + 1, sizeof *is_function);
    if (!is_function)
        return false;
    for (uint32_t i = 0; i < other->nodes.count; i++)
        is_function[function_of_node(other, i)->name] = true;
    for (uint32_t i = 0; i < model->nodes.count; i++) {
        if (model->nodes.items[i].parent != NO_ID)
            continue;
        const char *name = model->strings.items[function_of_node(model, i)->name];
        const struct dict_entry *string = us_dict_find(&other->string_ids, bytes_of_string(name));
        *is_shared |= string && is_function[string->value.number - 1];
    }
    free(is_function);
    return true;
}

/*
 * A thread's name would pass for a function that is all new. So a folded file's roots are also
 * taken as threads if the other side has none of them as a function.
 */
static bool set_threads_apart(struct input *inputs, unspool_error *error)
{
    bool keeps_roots[SIDES], has_memory = true;
    for (enum side side = 0; side < SIDES; side++) {
        keeps_roots[side] = !inputs[side].folded || inputs[side].folded->has_threads;
        has_memory &=
            keeps_roots[side] ||
            find_shared_root(&inputs[side].model, &inputs[!side].model, &keeps_roots[side]);
    }
    for (enum side side = 0; has_memory && side < SIDES; side++)
        has_memory = keeps_roots[side] || us_take_roots_as_threads(&inputs[side].model);
    return has_memory || us_fail_memory(error);
}

/* ---- The public interface ---- */

static bool shape_input(struct input *input, unspool_error *error)
{
    const struct profiler *profiler = &input->recording->profiler;
    if (!profiler->options.shape)
        return true;
    struct model shaped;
    bool is_shaped = us_shape_model(profiler->options.shape, &input->model, &shaped,
                                    &profiler->warner, input->name, error);
    us_model_clear(&input->model);
    input->model = shaped;
    return is_shaped;
}

static bool compare(struct difference *difference, struct input *inputs,
                    const unspool_difference_options *options, unspool_error *error)
{
    const struct warner *warner = &inputs[SIDE_NEW].recording->profiler.warner;
    if (!read_input(&inputs[SIDE_OLD], options->event, error) ||
        !read_input(&inputs[SIDE_NEW], options->event, error) ||
        !match_weights(inputs, warner, error) || !set_threads_apart(inputs, error) ||
        !shape_input(&inputs[SIDE_OLD], error) || !shape_input(&inputs[SIDE_NEW], error))
        return false;
    if (!inputs[SIDE_OLD].model.samples.count && !inputs[SIDE_NEW].model.samples.count)
        return us_fail(error, UNSPOOL_ERROR_FORMAT, "--focus leaves nothing of %s or %s to compare",
                       inputs[SIDE_OLD].name, inputs[SIDE_NEW].name);
    struct compared_model sides[SIDES];
    for (enum side side = 0; side < SIDES; side++) {
        const struct input *input = &inputs[side];
        sides[side] = (struct compared_model){.model = &input->model};
        if (input->folded)
            sides[side].period = input->model.weight == WEIGHT_COUNT ? 1 : input->folded->period;
    }
    struct change_rules rules = {options->tolerated_percent, allows_drift(inputs)};
    return (us_merge_sides(difference, sides, warner) && us_list_changes(difference, rules)) ||
           us_fail_memory(error);
}

static struct input input_of(unspool_recording *recording)
{
    return (struct input){recording, recording->source.base.name, .folded = recording->folded};
}

unspool_difference *unspool_difference_new(unspool_recording *old_recording,
                                           unspool_recording *new_recording,
                                           const unspool_difference_options *given,
                                           unspool_error *error)
{
    unspool_difference_options options;
    if (!us_read_options(&options, sizeof options, given, error))
        return NULL;
    if (!(options.tolerated_percent >= 0)) {
        us_fail(error, UNSPOOL_ERROR_ARGUMENT, "the tolerated percentage must not be negative");
        return NULL;
    }
    struct input inputs[SIDES] = {
        [SIDE_OLD] = input_of(old_recording), [SIDE_NEW] = input_of(new_recording)};
    struct difference *difference = calloc(1, sizeof *difference);
    if (!(difference ? compare(difference, inputs, &options, error) : us_fail_memory(error))) {
        unspool_difference_free((unspool_difference *)difference);
        difference = NULL;
    }
    for (enum side side = 0; side < SIDES; side++)
        us_model_clear(&inputs[side].model);
    return (unspool_difference *)difference;
}

void unspool_difference_free(unspool_difference *shown)
{
    struct difference *difference = (struct difference *)shown;
    if (!difference)
        return;
    us_model_clear(&difference->model);
    free(difference->stacks);
    free(difference->changes.items);
    free(difference);
}

const unspool_change *unspool_difference_change_at(const unspool_difference *shown, size_t index)
{
    const struct difference *difference = (const struct difference *)shown;
    return index < difference->changes.count ? &difference->changes.items[index] : NULL;
}

bool unspool_difference_write(unspool_difference *shown, const char *format,
                              unspool_write_fn *write, void *context, unspool_error *error)
{
    struct difference *difference = (struct difference *)shown;
    format = format ? format : "";
    profile_writer_fn *write_format = us_find_format(format);
    if (write_format != us_write_html && write_format != us_write_svg)
        return us_fail(error, UNSPOOL_ERROR_ARGUMENT, "a difference cannot be written as '%s'",
                       format);
    struct export_request request = {
        .event = &difference->event, .output = {write, context}, .model = &difference->model};
    return write_format(&request, error);
}
