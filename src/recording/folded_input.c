/* A file of folded stacks in the place of a recording: a model, with no source of samples. */
#include <inttypes.h>
#include <stdlib.h>

#include "profile/shaping/shape.h"
#include "recording/recording.h"

enum {
    READ_SIZE = 256 << 10,
};

static bool read_rest(struct folded_file *file, struct perf_input *input, unspool_error *error)
{
    struct stream *stream = us_input_stream(input);
    struct bytes part = {input->foreign_start, input->foreign_start_size};
    uint8_t *buffer = malloc(READ_SIZE);
    bool is_read = buffer || us_fail_memory(error);
    for (uint64_t offset = 0; is_read && part.size; part.data = buffer) {
        offset += part.size;
        is_read = us_folded_file_add(file, part, error) &&
                  (us_stream_read(stream, offset, buffer, READ_SIZE, &part.size) ||
                   us_fail(error, stream->trouble.status, "%s", stream->trouble.message));
    }
    free(buffer);
    return is_read && us_folded_file_finish(file, error);
}

static bool check_options(const unspool_recording *recording, unspool_error *error)
{
    const struct profiler *profiler = &recording->profiler;
    const struct folded_file *file = recording->folded;
    const unspool_shape *shape = profiler->options.shape;
    if (profiler->filter.is_set || profiler->options.flags & UNSPOOL_RECORDING_STITCH)
        return us_fail(error, UNSPOOL_ERROR_ARGUMENT,
                       "%s: it holds folded stacks, which have no samples to choose or stitch",
                       file->name);
    if (profiler->options.max_frames < DEFAULT_MAX_FRAMES)
        return us_fail(error, UNSPOOL_ERROR_ARGUMENT, "%s: --max-stack cannot cut folded stacks",
                       file->name);
    if (profiler->wakers)
        return us_fail(error, UNSPOOL_ERROR_ARGUMENT, "%s: folded stacks keep no wakers",
                       file->name);
    return !shape || !(shape->flags & UNSPOOL_SHAPE_BY_PROGRAM) || file->has_threads ||
           us_fail(error, UNSPOOL_ERROR_ARGUMENT,
                   "%s: its folded stacks do not name their programs", file->name);
}

bool us_open_folded(unspool_recording *recording, unspool_error *error)
{
    struct perf_input *input = &recording->source.reader.input;
    struct folded_file *file = recording->folded = calloc(1, sizeof *file);
    if (!file)
        return us_fail_memory(error);
    file->name = recording->source.base.name = us_input_stream(input)->name;
    if (!read_rest(file, input, error) || !check_options(recording, error))
        return false;
    recording->profiler.has_finished = true;
    recording->profiler.summary.samples = file->model.sample_count;
    return vec_push(&recording->sampled_events, file->model.event) || us_fail_memory(error);
}

const unspool_event *us_choose_folded_event(unspool_recording *recording, const char *name,
                                            unspool_error *error)
{
    const struct folded_file *file = recording->folded;
    if (name) {
        us_fail(error, UNSPOOL_ERROR_ARGUMENT, "%s: it holds folded stacks, which name no event",
                file->name);
        return NULL;
    }
    return us_recording_use(recording, error) ? file->model.event : NULL;
}

bool us_take_folded_model(unspool_recording *recording, struct model *model, unspool_error *error)
{
    struct folded_file *file = recording->folded;
    size_t weight = model->weight;
    if (recording->profiler.processes.jit_logs.guests.count)
        return us_fail(error, UNSPOOL_ERROR_ARGUMENT,
                       "%s: folded stacks cannot be narrowed to guests", file->name);
    if (weight == WEIGHT_COUNT && file->is_period_guessed)
        return us_fail(error, UNSPOOL_ERROR_ARGUMENT,
                       "%s: its weights do not show how many samples were taken", file->name);
    if (!file->model.samples.count)
        return true;
    if (file->is_period_guessed)
        us_warn(&recording->profiler.warner,
                "%s: its weights are not counts of samples, so any count or noise is a guess, at "
                "%" PRIu64 " a sample",
                file->name, file->period);
    us_model_clear(model);
    *model = file->model;
    model->weight = weight;
    file->model = (struct model){.event = model->event};
    return true;
}
