#include "intervals/interval.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/decompress.h"
#include "base/guard.h"
#include "base/words.h"

bool us_parse_interval_header(const char *name, struct bytes bytes, struct interval_header *header,
                              unspool_error *error)
{
    static const char *const units[] = INTERVAL_UNITS;
    if (!bytes_begin_with(bytes, INTERVAL_MAGIC))
        return us_fail(error, UNSPOOL_ERROR_FORMAT, "%s: %s", name,
                       bytes.size ? "not an interval of unspool agent" : "the file is empty");
    struct cursor cursor = cursor_at(bytes, strlen(INTERVAL_MAGIC));
    uint32_t version = cursor_u32(&cursor);
    if (version > INTERVAL_VERSION)
        return us_fail(error, UNSPOOL_ERROR_UNSUPPORTED,
                       "%s: it is an interval of version %" PRIu32 ", which needs a later unspool",
                       name, version);
    uint8_t packing = cursor_u8(&cursor), unit = cursor_u8(&cursor);
    uint16_t name_size = cursor_u16(&cursor);
    header->earliest = cursor_u64(&cursor);
    header->latest = cursor_u64(&cursor);
    header->body_size = cursor_u64(&cursor);
    header->stored_size = cursor_u64(&cursor);
    header->event_name = cursor_bytes(&cursor, name_size);
    if (cursor.failed || !version || packing > PACKING_ZSTD || unit >= COUNT_OF(units) ||
        name_size > LONGEST_INTERVAL_EVENT || header->earliest > header->latest ||
        header->latest > INT64_MAX)
        return us_fail(error, UNSPOOL_ERROR_FORMAT, "%s: its header is damaged or cut short", name);
    header->size = cursor_offset(&cursor, bytes);
    header->packing = packing;
    header->unit = units[unit];
    return MAX(header->body_size, header->stored_size) <= LARGEST_INTERVAL_BODY ||
           us_fail(error, UNSPOOL_ERROR_LIMIT, "%s: an interval is limited to %d MB", name,
                   LARGEST_INTERVAL_BODY >> 20);
}

/* ---- The body. A number that is out of range fails the cursor, as a missing one does. ---- */

static uint32_t checked(struct cursor *body, uint64_t number, uint64_t end)
{
    if (number < end)
        return (uint32_t)number;
    cursor_fail(body);
    return 0;
}

static uint32_t read_below(struct cursor *body, uint64_t end)
{
    return checked(body, cursor_uleb(body), end);
}

static uint64_t read_step(struct cursor *body, uint64_t from)
{
    uint64_t zigzag = cursor_uleb(body);
    return from + (zigzag >> 1 ^ -(zigzag & 1));
}

static uint64_t read_row_count(struct cursor *body)
{
    return read_below(body, MOST_INTERVAL_ROWS + 1);
}

/* Counts down a table's rows. */
static bool has_row(const struct cursor *body, const struct model *model, uint64_t *count)
{
    return !body->failed && !model->is_out_of_memory && (*count)--;
}

static void read_names(struct cursor *body, struct model *model)
{
    model->is_out_of_memory = !vec_push(&model->strings, "");
    for (uint64_t count = read_row_count(body); has_row(body, model, &count);)
        model->is_out_of_memory = !vec_push(&model->strings, cursor_string(body));
    for (uint64_t count = read_row_count(body); has_row(body, model, &count);) {
        /* An interval does not say whose binary named its source files. */
        struct model_binary binary = {.path = read_below(body, model->strings.count),
                                      .author = ANY_USER};
        binary.build_id = read_below(body, model->strings.count);
        model->is_out_of_memory = !vec_push(&model->binaries, binary);
    }
    struct model_function function = {0};
    for (uint64_t count = read_row_count(body); has_row(body, model, &count);) {
        function.name = checked(body, read_step(body, function.name), model->strings.count);
        function.file = read_below(body, model->strings.count);
        function.binary = read_below(body, model->binaries.count + 1) - 1;
        function.category = read_below(body, CATEGORY_LANGUAGE + 1);
        model->is_out_of_memory = !vec_push(&model->functions, function);
    }
}

static void read_threads(struct cursor *body, struct model *model)
{
    struct model_thread thread = {0};
    uint32_t *strings[] = {&thread.name,      &thread.program, &thread.executable,
                           &thread.container, &thread.unit,    &thread.host};
    for (uint64_t count = read_below(body, MOST_MODEL_THREADS + 1); has_row(body, model, &count);) {
        thread.pid = (int32_t)read_step(body, (uint32_t)thread.pid);
        thread.tid = (int32_t)read_step(body, (uint32_t)thread.pid);
        for (size_t i = 0; i < COUNT_OF(strings); i++)
            *strings[i] = read_below(body, model->strings.count);
        model->is_out_of_memory = !vec_push(&model->threads, thread);
    }
}

struct locations {
    VEC(uint32_t) first_frames;
};

static void read_locations(struct cursor *body, struct model *model, struct locations *locations)
{
    struct model_frame frame = {0};
    for (uint64_t count = read_row_count(body); has_row(body, model, &count);) {
        model->is_out_of_memory =
            !vec_push(&locations->first_frames, (uint32_t)model->frames.count);
        frame.address = cursor_uleb(body);
        frame.level_count =
            (uint16_t)(checked(body, cursor_uleb(body) - 1, UNSPOOL_MAX_SOURCE_FRAMES) + 1);
        for (frame.depth = 0; frame.depth < frame.level_count; frame.depth++) {
            frame.function = checked(body, read_step(body, frame.function), model->functions.count);
            frame.line = read_below(body, UINT64_C(1) << 32);
            model->is_out_of_memory |= !vec_push(&model->frames, frame);
        }
        checked(body, model->frames.count, MOST_INTERVAL_ROWS + 1);
    }
}

/* Returns how many nodes they make once each inlined function has its own. */
static uint64_t read_nodes(struct cursor *body, struct model *model,
                           const struct locations *locations)
{
    uint64_t expanded_count = 0;
    uint32_t location = 0;
    for (uint64_t count = read_row_count(body); has_row(body, model, &count);) {
        uint64_t link = cursor_uleb(body);
        uint32_t distance = checked(body, link >> 2, model->nodes.count + 1);
        struct model_node node = {distance ? (uint32_t)model->nodes.count - distance : NO_ID,
                                  .trust = (uint8_t)checked(body, link & 3, TRUST_JOINED + 1)};
        location = checked(body, read_step(body, location), locations->first_frames.count);
        if (body->failed || !locations->first_frames.items)
            break;
        node.frame = locations->first_frames.items[location];
        expanded_count += model->frames.items[node.frame].level_count;
        model->is_out_of_memory = !vec_push(&model->nodes, node);
    }
    return expanded_count;
}

static void read_samples(struct cursor *body, const struct interval_header *header,
                         struct model *model)
{
    struct model_sample sample = {.time = model->start_time, .weights[WEIGHT_COUNT] = 1};
    for (uint64_t count = read_row_count(body); has_row(body, model, &count);) {
        sample.time = read_step(body, sample.time);
        sample.node = checked(body, read_step(body, sample.node), model->nodes.count);
        sample.thread = read_below(body, model->threads.count) & (MOST_MODEL_THREADS - 1U);
        uint32_t labels = read_below(body, (LAST_END + 1) << LABEL_END_SHIFT);
        sample.state = checked(body, labels & LABEL_STATE_MASK, STATE_COUNT) & LABEL_STATE_MASK;
        sample.is_joined = (labels & LABEL_IS_JOINED) != 0;
        sample.end = labels >> LABEL_END_SHIFT & 15U;
        sample.weights[WEIGHT_OWN] = cursor_uleb(body);
        if (sample.time < header->earliest || sample.time > header->latest)
            cursor_fail(body);
        model->is_out_of_memory = !vec_push(&model->samples, sample);
    }
}

bool us_parse_interval(const char *name, const struct interval_header *header, struct bytes stored,
                       struct interval *interval, unspool_error *error)
{
    *interval = (struct interval){0};
    if (header->packing == PACKING_ZSTD) {
        const char *cause =
            us_decompress(COMPRESSION_ZSTD, stored, header->body_size, &interval->unpacked);
        if (cause)
            return us_fail_to_parse(error, name, cause);
    }
    struct cursor body = cursor_over(header->packing ? interval->unpacked : stored);
    struct model *model = &interval->tables;
    model->start_time = cursor_uleb(&body);
    model->end_time = model->start_time + cursor_uleb(&body);
    model->lost_count = cursor_uleb(&body);
    if (model->start_time < header->earliest || model->end_time < model->start_time ||
        model->end_time > header->latest)
        cursor_fail(&body);
    struct locations locations = {0};
    read_names(&body, model);
    read_threads(&body, model);
    read_locations(&body, model, &locations);
    uint64_t node_count = read_nodes(&body, model, &locations);
    read_samples(&body, header, model);
    if (cursor_left(&body))
        model->lost_host = read_below(&body, model->strings.count);
    free(locations.first_frames.items);

    if (model->is_out_of_memory)
        return us_fail_memory(error);
    if (body.failed)
        return us_fail(error, UNSPOOL_ERROR_FORMAT, "%s: its tables are damaged", name);
    return node_count <= MOST_INTERVAL_ROWS ||
           us_fail(error, UNSPOOL_ERROR_LIMIT, "%s: its call tree has over %d nodes", name,
                   MOST_INTERVAL_ROWS);
}

void us_interval_free(struct interval *interval)
{
    us_model_clear(&interval->tables);
    free((void *)interval->unpacked.data);
}
