/* The agent's file of one interval: the model's tables, as small differences that compress well. */
#include <stdlib.h>

#include "export/formats.h"
#include "export/interval_format.h"

#if UNSPOOL_WITH_ZSTD
#include <zstd.h>
#endif

/* Zigzag, so that a small step back is a small number too. */
static void add_step(struct text *out, uint64_t from, uint64_t to)
{
    uint64_t step = to - from;
    us_text_add_uleb(out, step << 1 ^ -(step >> 63));
}

static void add_numbers(struct text *out, const uint32_t *numbers, size_t count)
{
    for (size_t i = 0; i < count; i++)
        us_text_add_uleb(out, numbers[i]);
}

/* There are fewer binaries than strings, and no more functions than frames. */
static size_t most_rows(const struct model *model)
{
    return MAX(MAX(model->strings.count, model->frames.count),
               MAX(model->nodes.count, model->samples.count));
}

static void add_names(const struct model *model, struct text *out)
{
    us_text_add_uleb(out, MAX(model->strings.count, 1) - 1);
    for (size_t i = 1; i < model->strings.count; i++)
        text_add(out, model->strings.items[i], strlen(model->strings.items[i]) + 1);
    us_text_add_uleb(out, model->binaries.count);
    for (size_t i = 0; i < model->binaries.count; i++) {
        us_text_add_uleb(out, model->binaries.items[i].path);
        us_text_add_uleb(out, model->binaries.items[i].build_id);
    }
    us_text_add_uleb(out, model->functions.count);
    for (size_t i = 0; i < model->functions.count; i++) {
        const struct model_function *function = &model->functions.items[i];
        add_step(out, i ? function[-1].name : 0, function->name);
        add_numbers(out, (uint32_t[]){function->file, function->binary + 1, function->category}, 3);
    }
}

static void add_threads(const struct model *model, struct text *out)
{
    us_text_add_uleb(out, model->threads.count);
    for (size_t i = 0; i < model->threads.count; i++) {
        const struct model_thread *thread = &model->threads.items[i];
        add_step(out, i ? (uint32_t)thread[-1].pid : 0, (uint32_t)thread->pid);
        add_step(out, (uint32_t)thread->pid, (uint32_t)thread->tid);
        const uint32_t strings[] = {thread->name,      thread->program, thread->executable,
                                    thread->container, thread->unit,    thread->host};
        add_numbers(out, strings, COUNT_OF(strings));
    }
}

/* A location is all the frames of one address. Sets `ids`, by frame. */
static void add_locations(const struct model *model, uint32_t *ids, struct text *out)
{
    const struct model_frame *frames = model->frames.items;
    uint32_t count = 0;
    for (size_t i = 0; i < model->frames.count; i++) {
        count += !frames[i].depth;
        ids[i] = count - 1;
    }
    us_text_add_uleb(out, count);
    for (size_t i = 0; i < model->frames.count; i++) {
        if (!frames[i].depth) {
            us_text_add_uleb(out, frames[i].address);
            us_text_add_uleb(out, frames[i].level_count);
        }
        add_step(out, i ? frames[i - 1].function : 0, frames[i].function);
        us_text_add_uleb(out, frames[i].line);
    }
}

/* The file has one node for each location. Sets `ids`, by the model's nodes. */
static void add_nodes(const struct model *model, const uint32_t *location_ids, uint32_t *ids,
                      struct text *out)
{
    const struct model_node *nodes = model->nodes.items;
    uint32_t count = 0, last_location = 0;
    for (size_t i = 0; i < model->nodes.count; i++)
        ids[i] = model->frames.items[nodes[i].frame].depth ? ids[nodes[i].parent] : count++;
    us_text_add_uleb(out, count);
    for (size_t i = 0; i < model->nodes.count; i++) {
        if (model->frames.items[nodes[i].frame].depth)
            continue;
        uint64_t distance = nodes[i].parent == NO_ID ? 0 : ids[i] - ids[nodes[i].parent];
        us_text_add_uleb(out, distance << 2 | nodes[i].trust);
        add_step(out, last_location, location_ids[nodes[i].frame]);
        last_location = location_ids[nodes[i].frame];
    }
}

static void add_samples(const struct model *model, const uint32_t *node_ids, struct text *out)
{
    us_text_add_uleb(out, model->samples.count);
    uint64_t time = model->start_time, node = 0;
    for (size_t i = 0; i < model->samples.count; i++) {
        const struct model_sample *sample = &model->samples.items[i];
        add_step(out, time, sample->time);
        add_step(out, node, node_ids[sample->node]);
        us_text_add_uleb(out, sample->thread);
        us_text_add_uleb(out, sample->state | (sample->is_joined ? LABEL_IS_JOINED : 0U) |
                                  (unsigned)sample->end << LABEL_END_SHIFT);
        us_text_add_uleb(out, sample->weights[WEIGHT_OWN]);
        time = sample->time;
        node = node_ids[sample->node];
    }
}

static void add_body(const struct model *model, struct text *out)
{
    uint32_t *ids = calloc(model->frames.count + model->nodes.count + 1, sizeof *ids);
    out->failed |= !ids;
    if (!ids)
        return;
    us_text_add_uleb(out, model->start_time + model->unix_time_offset);
    us_text_add_uleb(out, model->end_time - model->start_time);
    us_text_add_uleb(out, model->lost_count);
    add_names(model, out);
    add_threads(model, out);
    add_locations(model, ids, out);
    add_nodes(model, ids, ids + model->frames.count, out);
    add_samples(model, ids + model->frames.count, out);
    us_text_add_uleb(out, model->lost_host);
    free(ids);
}

/* Leaves `packed` empty in a build without zstd. */
static void pack(struct bytes body, struct text *packed)
{
#if UNSPOOL_WITH_ZSTD
    ZSTD_CCtx *packer = ZSTD_createCCtx();
    packed->failed = !packer || !text_reserve(packed, ZSTD_compressBound(body.size));
    if (!packed->failed) {
        ZSTD_CCtx_setParameter(packer, ZSTD_c_checksumFlag, true);
        size_t size = ZSTD_compress2(packer, packed->data, packed->capacity, body.data, body.size);
        packed->failed = ZSTD_isError(size);
        packed->size = packed->failed ? 0 : size;
    }
    ZSTD_freeCCtx(packer);
#else
    (void)body, (void)packed;
#endif
}

static void add_header(const struct model *model, size_t body_size, size_t packed_size,
                       struct text *out)
{
    static const char *const units[] = INTERVAL_UNITS;
    uint32_t unit = COUNT_OF(units) - 1;
    while (unit && strcmp(units[unit], model_unit(model, WEIGHT_OWN)) != 0)
        unit--;
    uint64_t earliest = model->start_time, latest = model->end_time;
    for (size_t i = 0; i < model->samples.count; i++) {
        const struct model_sample *sample = &model->samples.items[i];
        uint64_t length = has_spans(model->event) ? sample->weights[WEIGHT_OWN] : 0;
        earliest = MIN(earliest, sample->time - MIN(sample->time, length));
        latest = MAX(latest, sample->time);
    }
    uint32_t name_size = (uint32_t)MIN(strlen(model->event->name), LONGEST_INTERVAL_EVENT);
    text_add_string(out, INTERVAL_MAGIC);
    text_add_u32(out, INTERVAL_VERSION);
    text_add_u32(out, (packed_size ? PACKING_ZSTD : PACKING_NONE) | unit << 8 | name_size << 16);
    text_add_u64(out, earliest + model->unix_time_offset);
    text_add_u64(out, latest + model->unix_time_offset);
    text_add_u64(out, body_size);
    text_add_u64(out, packed_size ? packed_size : body_size);
    text_add(out, model->event->name, name_size);
}

static bool write_interval(const struct model *model, const struct output *output,
                           unspool_error *error)
{
    if (!model->end_time)
        return us_fail(error, UNSPOOL_ERROR_ARGUMENT, "an interval needs samples that have times");
    struct text header = {0}, body = {0}, packed = {0};
    add_body(model, &body);
    pack(text_bytes(&body), &packed);
    add_header(model, body.size, packed.size, &header);
    header.failed |= body.failed || packed.failed;
    bool is_written =
        ((body.size <= LARGEST_INTERVAL_BODY && most_rows(model) <= MOST_INTERVAL_ROWS) ||
         us_fail(error, UNSPOOL_ERROR_LIMIT, "the profile is too large for one interval")) &&
        output_flush(output, &header, error) &&
        output_flush(output, packed.size ? &packed : &body, error);
    us_text_free(&header);
    us_text_free(&body);
    us_text_free(&packed);
    return is_written;
}

bool us_write_interval(const struct export_request *request, unspool_error *error)
{
    return us_write_model(
        request, (struct model_format){.stream = write_interval, .needs_timeline = true}, error);
}
