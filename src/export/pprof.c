/* pprof's profile.proto. Its ids count from 1, and its strings from 0, as ours do. */
#include <stdlib.h>

#include "export/model.h"

enum {
    PROFILE_SAMPLE_TYPE = 1,
    PROFILE_SAMPLE = 2,
    PROFILE_MAPPING = 3,
    PROFILE_LOCATION = 4,
    PROFILE_FUNCTION = 5,
    PROFILE_STRING = 6,
    PROFILE_DURATION = 10,
    PROFILE_PERIOD_TYPE = 11,
    PROFILE_PERIOD = 12,
    PROFILE_DEFAULT_SAMPLE_TYPE = 14,
    SAMPLE_LOCATIONS = 1,
    SAMPLE_VALUES = 2,
    SAMPLE_LABEL = 3,
    LOCATION_LINE = 4,
    WIRE_BYTES = 2,
};

struct writer {
    struct model *model;
    struct text *out;
    struct text message, part; /* A message's length comes first, so each depth has a buffer. */
};

/* Fields 1, 2 and so on. A zero is left out, as that is each one's default. */
static void add_numbers(struct text *out, const uint64_t *values, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (values[i]) {
            us_text_add_uleb(out, (i + 1) << 3);
            us_text_add_uleb(out, values[i]);
        }
    }
}

#define ADD_NUMBERS(out, ...) \
    add_numbers(out, (uint64_t[]){__VA_ARGS__}, COUNT_OF(((uint64_t[]){__VA_ARGS__})))

static void add_bytes(struct text *out, uint64_t field, struct bytes bytes)
{
    us_text_add_uleb(out, field << 3 | WIRE_BYTES);
    us_text_add_uleb(out, bytes.size);
    text_add(out, bytes.data, bytes.size);
}

/* Empties the message. */
static void add_message(struct text *out, uint64_t field, struct text *message)
{
    add_bytes(out, field, text_bytes(message));
    out->failed |= message->failed;
    message->size = 0;
}

static uint32_t string_of(struct writer *writer, const char *string)
{
    return us_model_string(writer->model, bytes_of_string(string));
}

/* The samples of a thread that have one stack. */
struct total {
    uint32_t thread, node;
    uint64_t count, period;
};

static void add_total(struct writer *writer, const struct total *total, const uint32_t *keys)
{
    const struct model *model = writer->model;
    for (uint32_t node = total->node; node != NO_ID; node = model->nodes.items[node].parent) {
        uint32_t frame = model->nodes.items[node].frame;
        if (model->frames.items[frame].depth == 0)
            us_text_add_uleb(&writer->part, frame + 1);
    }
    add_message(&writer->message, SAMPLE_LOCATIONS, &writer->part);
    us_text_add_uleb(&writer->part, total->count);
    us_text_add_uleb(&writer->part, total->period);
    add_message(&writer->message, SAMPLE_VALUES, &writer->part);

    const struct model_thread *thread = &model->threads.items[total->thread];
    const uint64_t labels[][3] = {{keys[0], thread->name, 0},
                                  {keys[1], 0, (uint64_t)thread->pid},
                                  {keys[2], 0, (uint64_t)thread->tid}};
    for (size_t i = 0; i < COUNT_OF(labels); i++) {
        add_numbers(&writer->part, labels[i], COUNT_OF(labels[i]));
        add_message(&writer->message, SAMPLE_LABEL, &writer->part);
    }
    add_message(writer->out, PROFILE_SAMPLE, &writer->message);
}

/* Returns the mean period. */
static uint64_t add_samples(struct writer *writer)
{
    struct model *model = writer->model;
    struct total *totals = calloc(model->samples.count + 1, sizeof *totals), *end = totals;
    struct map by_stack = {0};
    uint64_t period = 0;
    model->is_out_of_memory |= !totals;
    for (size_t i = 0; totals && i < model->samples.count; i++) {
        const struct model_sample *sample = &model->samples.items[i];
        uint64_t key = (uint64_t)sample->thread << 32 | sample->node;
        struct total *total = us_map_get(&by_stack, key);
        if (!total) {
            *(total = end++) = (struct total){sample->thread, sample->node, 0, 0};
            model->is_out_of_memory |= !us_map_put(&by_stack, key, total);
        }
        total->count++;
        total->period += sample->period;
        period += sample->period;
    }
    uint32_t keys[3];
    keys[0] = string_of(writer, "thread");
    keys[1] = string_of(writer, "pid");
    keys[2] = string_of(writer, "tid");
    for (const struct total *total = totals; total != end; total++)
        add_total(writer, total, keys);
    us_map_free(&by_stack);
    free(totals);
    return period / MAX(model->samples.count, 1);
}

/* pprof names a profile after its first mapping. */
static size_t find_program(const struct model *model)
{
    for (size_t i = 0; i < model->binaries.count; i++) {
        const char *path = model->strings.items[model->binaries.items[i].path];
        if (*path == '/' && !strstr(path, ".so"))
            return i;
    }
    return 0;
}

static void add_code(struct writer *writer)
{
    const struct model *model = writer->model;
    /* Addresses are link-time ones. The flags tell pprof that there is nothing left to look up. */
    for (size_t turn = 0, first = find_program(model); turn < model->binaries.count; turn++) {
        size_t i = (first + turn) % model->binaries.count;
        const struct model_binary *binary = &model->binaries.items[i];
        ADD_NUMBERS(&writer->message, i + 1, 0, UINT64_MAX, 0, binary->path, binary->build_id, true,
                    true, true, true);
        add_message(writer->out, PROFILE_MAPPING, &writer->message);
    }
    for (size_t i = 0; i < model->frames.count; i += model->frames.items[i].level_count) {
        const struct model_frame *frames = &model->frames.items[i];
        ADD_NUMBERS(&writer->message, i + 1,
                    (uint32_t)(model->functions.items[frames->function].binary + 1),
                    frames->address);
        for (size_t level = frames->level_count; level--;) {
            ADD_NUMBERS(&writer->part, frames[level].function + 1, frames[level].line);
            add_message(&writer->message, LOCATION_LINE, &writer->part);
        }
        add_message(writer->out, PROFILE_LOCATION, &writer->message);
    }
    for (size_t i = 0; i < model->functions.count; i++) {
        const struct model_function *function = &model->functions.items[i];
        ADD_NUMBERS(&writer->message, i + 1, function->name, 0, function->file);
        add_message(writer->out, PROFILE_FUNCTION, &writer->message);
    }
}

static void write_profile(struct model *model, struct text *out)
{
    struct writer writer = {.model = model, .out = out};
    uint32_t samples = string_of(&writer, "samples"), count = string_of(&writer, "count");
    uint32_t event = string_of(&writer, model->request->event->name),
             unit = string_of(&writer, model_unit(model));
    const uint32_t types[][3] = {{PROFILE_SAMPLE_TYPE, samples, count},
                                 {PROFILE_SAMPLE_TYPE, event, unit},
                                 {PROFILE_PERIOD_TYPE, event, unit}};
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        ADD_NUMBERS(&writer.message, types[i][1], types[i][2]);
        add_message(out, types[i][0], &writer.message);
    }
    uint64_t numbers[PROFILE_DEFAULT_SAMPLE_TYPE] = {
        [PROFILE_DURATION - 1] = model->last_time - model->first_time,
        [PROFILE_PERIOD - 1] = add_samples(&writer),
        [PROFILE_DEFAULT_SAMPLE_TYPE - 1] = model->request->weighs_by_count ? samples : event,
    };
    add_numbers(out, numbers, COUNT_OF(numbers));
    add_code(&writer);
    for (size_t i = 0; i < model->strings.count; i++)
        add_bytes(out, PROFILE_STRING, bytes_of_string(model->strings.items[i]));
    us_text_free(&writer.message);
    us_text_free(&writer.part);
}

bool us_write_pprof(const struct profile_request *request, unspool_error *error)
{
    return us_write_model(request, write_profile, true, error);
}
