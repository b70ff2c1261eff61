/* The viewer's page, with a profile's tables inside it. viewer/profile.js reads them. */
#include <stdlib.h>

#include "export/formats.h"
#include "export/json.h"
#include "export/source_lines.h"

enum {
    DIGIT_VALUES = 32,
    MICROSECOND = 1000, /* In nanoseconds. */
};

#define LARGEST_PACKED (UINT64_C(1) << 51) /* With its two bits, it fits a double. */

/* The page before and after the profile. cmake/viewer.cmake makes them. */
extern const unsigned char us_viewer_start[], us_viewer_end[];

static void add_frames(struct model *model, struct text *out)
{
    size_t count = model->frames.count;
    const struct model_frame *frames = model->frames.items;
    uint32_t *texts = us_read_source_lines(model);
    if (texts)
        JSON_NUMBERS(out, "frameText", count, texts[row]);
    else
        model->is_out_of_memory = true;
    JSON_NUMBERS(out, "frameFunction", count, frames[row].function);
    JSON_NUMBERS(out, "frameLine", count, frames[row].line);
    JSON_NUMBERS(out, "frameDepth", count, frames[row].depth);
    free(texts);
}

/* A column of numbers, for the viewer to unpack: JSON's own would be twice the size, and slower. */
struct packer {
    struct text *out;
    int64_t value;
    uint64_t repeats;
};

/* Five bits a character, lowest first. They count from '#', and in the last character from ']'. */
static void add_packed(struct text *out, uint64_t number)
{
    static const char digits[] = "#$%&'()*+,-./0123456789:;C=>?@AB"; /* 'C' stands for '<'. */
    for (; number >= DIGIT_VALUES; number /= DIGIT_VALUES)
        text_add_char(out, digits[number % DIGIT_VALUES]);
    text_add_char(out, (char)(']' + number));
}

/* Each value has two more bits: one for its sign, and one if a count of repeats follows. */
static void end_run(struct packer *packer)
{
    uint64_t size = packer->value < 0 ? -(uint64_t)packer->value : (uint64_t)packer->value;
    if (packer->repeats)
        add_packed(packer->out, MIN(size, LARGEST_PACKED) << 2 |
                                    (uint64_t)(packer->value < 0) << 1 | (packer->repeats > 1));
    if (packer->repeats > 1)
        add_packed(packer->out, packer->repeats);
    packer->repeats = 0;
}

static void pack(struct packer *packer, int64_t value)
{
    if (value != packer->value)
        end_run(packer);
    packer->value = value;
    packer->repeats++;
}

#define PACKED_COLUMN(out, key, count, value)      \
    do {                                           \
        struct packer packer = {out, 0, 0};        \
        json_member(out, key, "\"");               \
        add_packed(out, count);                    \
        for (size_t row = 0; row < (count); row++) \
            pack(&packer, (int64_t)(value));       \
        end_run(&packer);                          \
        text_add_char(out, '"');                   \
    } while (0)

/* Times are given as differences, which are mostly short. */
static void add_samples(const struct model *model, struct text *out)
{
    size_t count = model->samples.count;
    const struct model_sample *samples = model->samples.items;
    PACKED_COLUMN(out, "sampleTimeStep", count,
                  samples[row].time / MICROSECOND -
                      (row ? samples[row - 1].time : model->first_time) / MICROSECOND);
    PACKED_COLUMN(out, "sampleWeight", count, samples[row].weights[model->weight]);
    PACKED_COLUMN(out, "sampleThread", count, samples[row].thread);
    PACKED_COLUMN(out, "sampleEvent", count, samples[row].event);
    PACKED_COLUMN(out, "sampleState", count, samples[row].state);
    PACKED_COLUMN(out, "sampleNode", count, samples[row].node);
    PACKED_COLUMN(out, "sampleEnd", count, samples[row].is_joined ? -1 : (int)samples[row].end);
}

static void add_nodes(const struct model *model, struct text *out)
{
    const struct model_node *nodes = model->nodes.items;
    PACKED_COLUMN(out, "nodeParentDistance", model->nodes.count,
                  nodes[row].parent == NO_ID ? row + 1 : row - nodes[row].parent);
    PACKED_COLUMN(out, "nodeFrame", model->nodes.count, nodes[row].frame);
    PACKED_COLUMN(out, "nodeTrust", model->nodes.count, nodes[row].trust);
}

static void add_heap_levels(const struct model *model, struct text *out)
{
    size_t count = model->heap_levels.count;
    const struct heap_level *levels = model->heap_levels.items;
    PACKED_COLUMN(out, "heapTimeStep", count,
                  levels[row].time / MICROSECOND -
                      (row ? levels[row - 1].time : model->first_time) / MICROSECOND);
    PACKED_COLUMN(out, "heapBytes", count, levels[row].bytes);
}

static void add_event(struct model *model, const unspool_event *event, struct text *out)
{
    const char *unit =
        model->weight == WEIGHT_COUNT ? "samples" : event->weight_types[model->weight].unit;
    bool weighs_spans = has_spans(event) && strcmp(unit, UNIT_NANOSECONDS) == 0;
    uint32_t name = us_model_string(model, bytes_of_string(event->name));
    text_add_char(out, '{');
    json_string_member(out, "name", model->strings.items[name]);
    json_string_member(out, "unit", unit);
    json_member(out, "hasSpans", weighs_spans ? "true" : "false");
    text_add_char(out, '}');
}

static void write_page(struct model *model, struct text *out)
{
    text_add_string(out, (const char *)us_viewer_start);
    text_add_char(out, '{');
    add_frames(model, out);
    json_member(out, "packed", "{");
    add_samples(model, out);
    add_nodes(model, out);
    add_heap_levels(model, out);
    text_add_char(out, '}');
    const struct model_function *functions = model->functions.items;
    JSON_NUMBERS(out, "functionName", model->functions.count, functions[row].name);
    JSON_NUMBERS(out, "functionFile", model->functions.count, functions[row].file);
    JSON_NUMBERS(out, "functionCategory", model->functions.count, functions[row].category);
    JSON_NUMBERS(
        out, "functionBinary", model->functions.count,
        functions[row].binary == NO_ID ? 0 : model->binaries.items[functions[row].binary].path);
    JSON_NUMBERS(out, "threadName", model->threads.count, model->threads.items[row].name);
    JSON_NUMBERS(out, "threadId", model->threads.count, model->threads.items[row].tid);
    JSON_NUMBERS(out, "threadProcess", model->threads.count, model->threads.items[row].pid);
    JSON_NUMBERS(out, "threadProgram", model->threads.count, model->threads.items[row].program);
    JSON_COLUMN(out, "endNames", LAST_END + 1,
                us_text_add_json(out, unspool_end_name((unspool_end)row)));
    JSON_COLUMN(out, "events", MAX(model->events.count, 1),
                add_event(model, row ? model->events.items[row] : model->event, out));
    json_member(out, "isDifference", model->is_difference ? "true" : "false");
    json_member(out, "isByProgram", model->is_by_program ? "true" : "false");
    json_key(out, "lost");
    us_text_add_decimal(out, model->lost_count, 0, ' ');
    JSON_COLUMN(out, "strings", model->strings.count,
                us_text_add_json(out, model->strings.items[row]));
    text_add_char(out, '}');
    text_add_string(out, (const char *)us_viewer_end);
}

bool us_write_html(const struct export_request *request, unspool_error *error)
{
    return us_write_model(request, (struct model_format){write_page, .needs_timeline = true},
                          error);
}
