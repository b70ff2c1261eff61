/* Each sample's heading, and the way from a recording to its text. */
#include "perf/script/script.h"

#include <stdlib.h>

#include "base/posix/clock.h"

enum {
    FIRST_PERF_WITH_ADDRESSES = 604,
    FIRST_PERF_WITH_WIDE_IDS = 605,
    COMM_WIDTH = 16,
};

struct script {
    struct perf_source *source;
    uint64_t flags;
    struct output output;
    struct frame_style style;
    struct tracepoints *tracepoints; /* NULL if no payload is shown. */
    unsigned id_width;
    size_t event_width;
    bool shows_nanoseconds, shows_stacks;
    unsigned fields_by_event[];
};

static void add_right_aligned(struct text *out, const char *string, size_t size, size_t width)
{
    us_text_add_spaces(out, width - MIN(size, width));
    text_add(out, string, size);
}

static void add_thread_name(struct text *out, const struct dict_entry *name, int32_t tid,
                            size_t width, struct text *scratch)
{
    scratch->size = 0;
    us_add_name_of_thread(name, tid, scratch);
    add_right_aligned(out, scratch->data, scratch->size, width);
    text_add_char(out, ' ');
    out->failed |= scratch->failed;
}

static void add_ids(struct text *out, unsigned fields, const struct raw_sample *raw, unsigned width)
{
    us_text_add_signed(out, fields & FIELD_PID ? raw->pid : raw->tid, width);
    if ((fields & FIELD_PID) && (fields & FIELD_TID)) {
        text_add_char(out, '/');
        size_t start = out->size;
        us_text_add_signed(out, raw->tid, 0);
        us_text_add_spaces(out, width - MIN(out->size - start, width));
    }
    text_add_char(out, ' ');
}

static void add_time(struct text *out, uint64_t time, bool shows_nanoseconds)
{
    us_text_add_decimal(out, time / SECOND, 5, ' ');
    text_add_char(out, '.');
    if (shows_nanoseconds)
        us_text_add_decimal(out, time % SECOND, 9, '0');
    else
        us_text_add_decimal(out, time % SECOND / 1000, 6, '0');
    text_add_string(out, ": ");
}

static void add_heading(const struct script *script, const struct raw_sample *raw, unsigned fields,
                        struct text *out)
{
    if (fields & (FIELD_PID | FIELD_TID))
        add_ids(out, fields, raw, script->id_width);
    if (fields & FIELD_CPU) {
        text_add_char(out, '[');
        us_text_add_decimal(out, raw->cpu, 3, '0');
        text_add_string(out, "] ");
    }
    if (fields & FIELD_TIME)
        add_time(out, raw->time, script->shows_nanoseconds);
    if (fields & FIELD_PERIOD) {
        us_text_add_decimal(out, raw->period, 10, ' ');
        text_add_char(out, ' ');
    }
    if (fields & FIELD_EVENT) {
        add_right_aligned(out, raw->event->name, strlen(raw->event->name), script->event_width);
        text_add_string(out, ": ");
    }
}

static bool shows_stack(const struct script *script, const struct raw_sample *raw, unsigned fields)
{
    return script->shows_stacks && event_has_stacks(raw->leader) && (fields & FIELD_IP);
}

static void add_name_and_heading(const struct script *script, const struct raw_sample *raw,
                                 const struct dict_entry *thread_name, unsigned fields,
                                 struct workspace *workspace, struct text *out)
{
    if (fields & FIELD_COMM)
        add_thread_name(out, thread_name, raw->tid,
                        shows_stack(script, raw, fields) ? 0 : COMM_WIDTH, &workspace->scratch);
    add_heading(script, raw, fields, out);
}

static void add_sample(const struct script *script, const struct batch *batch, size_t index,
                       struct bytes payload_line, struct workspace *workspace, struct text *out)
{
    const struct sample *sample = &batch->samples.items[index];
    const struct raw_sample *raw =
        &((const struct perf_batch *)batch->source_data)->samples.items[index];
    unsigned fields = script->fields_by_event[raw->event->index];
    bool has_stack = shows_stack(script, raw, fields);
    add_name_and_heading(script, raw, sample->thread_name, fields, workspace, out);
    if (fields & FIELD_TRACE)
        text_add(out, payload_line.data, payload_line.size);
    if (has_stack)
        text_add_char(out, '\n');
    if (fields & FIELD_IP)
        us_add_frame_lines(&script->style, frames_of_sample(batch, sample), sample->frame_count,
                           workspace, out);
    if (has_stack || !(fields & FIELD_IP))
        text_add_char(out, '\n');
}

static void add_side_band(const struct script *script, const struct side_band_record *record,
                          struct workspace *workspace, struct text *out)
{
    if (!record->passes_filter)
        return;
    unsigned fields = script->fields_by_event[record->origin.event->index] &
                      ~(unsigned)(FIELD_PERIOD | FIELD_EVENT);
    add_name_and_heading(script, &record->origin, record->thread_name, fields, workspace, out);
    us_add_side_band(record, out);
}

static void render(void *context, const struct batch *batch, struct workspace *workspace,
                   struct text *out)
{
    const struct script *script = context;
    const struct perf_batch *records = batch->source_data;
    struct text payloads = {0};
    if (script->tracepoints)
        us_print_payloads(script->tracepoints, batch, &payloads);
    out->failed |= payloads.failed;
    struct cursor lines = cursor_over(text_bytes(&payloads));
    for (size_t i = 0, next = 0; i <= batch->samples.count; i++) {
        for (; next < records->side_band.count && records->side_band.items[next].position == i;
             next++)
            add_side_band(script, &records->side_band.items[next], workspace, out);
        if (i < batch->samples.count)
            add_sample(script, batch, i, cursor_until(&lines, '\0'), workspace, out);
    }
    us_text_free(&payloads);
}

static bool commit(void *context, struct bytes rendered, unspool_error *error)
{
    const struct script *script = context;
    if (rendered.size > LARGEST_BATCH_TEXT)
        return us_fail(error, UNSPOOL_ERROR_LIMIT,
                       "%s: its deepest stacks take over %d MB of text; --max-stack cuts them",
                       script->source->base.name, LARGEST_BATCH_TEXT >> 20);
    return output_write(&script->output, rendered, error);
}

static bool choose_fields(struct script *script, const char *list, unspool_error *error)
{
    const struct events *events = &perf_source_header(script->source)->events;
    struct field_choice choice;
    if (!us_parse_fields(list, &choice, error))
        return false;
    for (size_t i = 0; i < events->list.count; i++) {
        const struct event *event = events->list.items[i];
        if (!us_fields_of_event(choice, event, &script->fields_by_event[i], error))
            return false;
        script->style.fields |= script->fields_by_event[i];
        script->event_width = MAX(script->event_width, strlen(event->name));
    }
    return true;
}

static bool write_preamble(const struct script *script, unspool_error *error)
{
    struct text text = {0};
    us_add_preamble(&script->source->reader.input, &text);
    bool is_written = output_flush(&script->output, &text, error);
    us_text_free(&text);
    return is_written;
}

struct script *us_script_new(struct perf_source *source, struct profiler *profiler,
                             const unspool_script_options *options, struct output output,
                             unspool_error *error)
{
    const struct perf_header *header = perf_source_header(source);
    struct script *script =
        calloc(1, sizeof *script + header->events.list.count * sizeof(unsigned));
    if (!script) {
        us_fail_memory(error);
        return NULL;
    }
    unsigned version = us_header_perf_version(header);
    *script = (struct script){
        .source = source,
        .flags = options->flags,
        .output = output,
        .style = {profiler, .shows_file_offsets = version && version < FIRST_PERF_WITH_ADDRESSES},
        .id_width = version && version < FIRST_PERF_WITH_WIDE_IDS ? 5 : 7,
        .shows_nanoseconds = options->flags & UNSPOOL_SCRIPT_NANOSECONDS,
        .shows_stacks = !(options->flags & UNSPOOL_SCRIPT_NO_STACKS),
    };
    if (choose_fields(script, options->fields, error))
        return script;
    free(script);
    return NULL;
}

bool us_write_script(struct script *script, unspool_error *error)
{
    struct profiler *profiler = script->style.profiler;
    if (script->style.fields & FIELD_TRACE)
        script->tracepoints = us_tracepoints_open(script->source, profiler);
    script->source->has_perf_sink = true;
    script->source->keeps_payloads = script->tracepoints != NULL;
    script->source->side_band_types = us_side_band_types(script->flags);
    struct sink sink = {script, render, commit, .skips_stacks = !script->shows_stacks};
    return (!(script->flags & UNSPOOL_SCRIPT_HEADER) || write_preamble(script, error)) &&
           profiler_feed_all(profiler, &sink, error);
}

void us_script_free(struct script *script)
{
    if (script)
        us_tracepoints_close(script->tracepoints);
    free(script);
}
