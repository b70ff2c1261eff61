/* pprof's profile.proto. Its ids count from 1, and its strings from 0, as ours do. */
#include "export/formats.h"
#include "export/protobuf.h"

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
};

struct writer {
    struct model *model;
    struct text *out;
    bool has_states;
    struct text message, part;
};

static uint32_t string_of(struct writer *writer, const char *string)
{
    return us_model_string(writer->model, bytes_of_string(string));
}

static void add_sample(struct writer *writer, const struct model_sample *sample,
                       const uint32_t *keys)
{
    const struct model *model = writer->model;
    for (uint32_t node = sample->node; node != NO_ID; node = model->nodes.items[node].parent) {
        uint32_t frame = model->nodes.items[node].frame;
        if (model->frames.items[frame].depth == 0)
            us_text_add_uleb(&writer->part, frame + 1);
    }
    proto_add_message(&writer->message, SAMPLE_LOCATIONS, &writer->part);
    for (unsigned state = 0; writer->has_states && state < STATE_COUNT; state++)
        us_text_add_uleb(&writer->part, state == sample->state ? sample->weights[WEIGHT_OWN] : 0);
    for (size_t weight = model->event->weight_count; weight--;)
        us_text_add_uleb(&writer->part, sample->weights[weight]);
    proto_add_message(&writer->message, SAMPLE_VALUES, &writer->part);

    const struct model_thread *thread = &model->threads.items[sample->thread];
    const uint64_t labels[][3] = {{keys[0], thread->name, 0},
                                  {keys[1], 0, (uint64_t)thread->pid},
                                  {keys[2], 0, (uint64_t)thread->tid},
                                  {keys[3], keys[4 + sample->state], 0}};
    for (size_t i = 0; i < COUNT_OF(labels) - !writer->has_states; i++) {
        proto_add_numbers(&writer->part, labels[i], COUNT_OF(labels[i]));
        proto_add_message(&writer->message, SAMPLE_LABEL, &writer->part);
    }
    proto_add_message(writer->out, PROFILE_SAMPLE, &writer->message);
}

/* Returns the mean period. */
static uint64_t add_samples(struct writer *writer)
{
    const struct model *model = writer->model;
    uint32_t keys[4 + STATE_COUNT] = {0}; /* The last are the values of the label "state". */
    keys[0] = string_of(writer, "thread");
    keys[1] = string_of(writer, "pid");
    keys[2] = string_of(writer, "tid");
    for (unsigned state = 0; writer->has_states && state < STATE_COUNT; state++) {
        keys[3] = string_of(writer, "state");
        keys[4 + state] = string_of(writer, name_of_state(state));
    }
    uint64_t total = 0;
    for (size_t i = 0; i < model->samples.count; i++) {
        add_sample(writer, &model->samples.items[i], keys);
        total += model->samples.items[i].weights[WEIGHT_OWN];
    }
    return total / MAX(model->sample_count, 1);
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
        PROTO_ADD_NUMBERS(&writer->message, i + 1, 0, UINT64_MAX, 0, binary->path, binary->build_id,
                          true, true, true, true);
        proto_add_message(writer->out, PROFILE_MAPPING, &writer->message);
    }
    for (size_t i = 0; i < model->frames.count; i += model->frames.items[i].level_count) {
        const struct model_frame *frames = &model->frames.items[i];
        PROTO_ADD_NUMBERS(&writer->message, i + 1,
                          (uint32_t)(model->functions.items[frames->function].binary + 1),
                          frames->address);
        for (size_t level = frames->level_count; level--;) {
            PROTO_ADD_NUMBERS(&writer->part, frames[level].function + 1, frames[level].line);
            proto_add_message(&writer->message, LOCATION_LINE, &writer->part);
        }
        proto_add_message(writer->out, PROFILE_LOCATION, &writer->message);
    }
    for (size_t i = 0; i < model->functions.count; i++) {
        const struct model_function *function = &model->functions.items[i];
        PROTO_ADD_NUMBERS(&writer->message, i + 1, function->name, 0, function->file);
        proto_add_message(writer->out, PROFILE_FUNCTION, &writer->message);
    }
}

static void add_value_type(struct writer *writer, uint64_t field, const unspool_weight_type *type)
{
    uint32_t name = string_of(writer, type->name);
    uint32_t unit = string_of(writer, type->unit);
    PROTO_ADD_NUMBERS(&writer->message, name, unit);
    proto_add_message(writer->out, field, &writer->message);
}

static void write_profile(struct model *model, struct text *out)
{
    struct writer writer = {.model = model, .out = out, .has_states = model_has_waits(model)};
    const unspool_weight_type *types = model->event->weight_types;
    for (unsigned state = 0; writer.has_states && state < STATE_COUNT; state++)
        add_value_type(&writer, PROFILE_SAMPLE_TYPE,
                       &(unspool_weight_type){name_of_state(state), types[WEIGHT_OWN].unit});
    /* Readers that ignore the default type show the last, so the event's own weight goes there. */
    for (size_t weight = model->event->weight_count; weight--;)
        add_value_type(&writer, PROFILE_SAMPLE_TYPE, &types[weight]);
    add_value_type(&writer, PROFILE_PERIOD_TYPE, &types[WEIGHT_OWN]);
    uint64_t numbers[PROFILE_DEFAULT_SAMPLE_TYPE] = {
        [PROFILE_DURATION - 1] = model->last_time - model->first_time,
        [PROFILE_PERIOD - 1] = add_samples(&writer),
        [PROFILE_DEFAULT_SAMPLE_TYPE - 1] = string_of(&writer, types[model->weight].name),
    };
    proto_add_numbers(out, numbers, COUNT_OF(numbers));
    add_code(&writer);
    for (size_t i = 0; i < model->strings.count; i++)
        proto_add_bytes(out, PROFILE_STRING, bytes_of_string(model->strings.items[i]));
    us_text_free(&writer.message);
    us_text_free(&writer.part);
}

bool us_write_pprof(const struct export_request *request, unspool_error *error)
{
    return us_write_model(request, (struct model_format){write_profile, .is_gzipped = true}, error);
}
