/* Each sample's heading, and the way from a recording to its text. */
#include "export/script/script.h"

#include <stdlib.h>

enum {
    FIRST_PERF_WITH_ADDRESSES = 604,
    FIRST_PERF_WITH_WIDE_IDS = 605,
    COMM_WIDTH = 16,
    NANOSECONDS = 1000000000,
};

struct script {
    struct output output;
    struct frame_style style;
    unsigned *fields_by_event;
    struct tracepoints *tracepoints; /* NULL if no payload is shown. */
    unsigned id_width;
    size_t event_width;
    bool shows_nanoseconds, shows_stacks;
};

static void add_right_aligned(struct text *out, const char *string, size_t size, size_t width)
{
    us_text_add_spaces(out, width - MIN(size, width));
    text_add(out, string, size);
}

static void add_thread_name(struct text *out, const struct sample *sample, size_t width,
                            struct text *scratch)
{
    if (sample->thread_name) {
        add_right_aligned(out, sample->thread_name->key, sample->thread_name->key_size, width);
    } else {
        scratch->size = 0;
        text_add_char(scratch, ':');
        us_text_add_signed(scratch, sample->raw.tid, 0);
        add_right_aligned(out, scratch->data, scratch->size, width);
    }
    text_add_char(out, ' ');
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
    us_text_add_decimal(out, time / NANOSECONDS, 5, ' ');
    text_add_char(out, '.');
    if (shows_nanoseconds)
        us_text_add_decimal(out, time % NANOSECONDS, 9, '0');
    else
        us_text_add_decimal(out, time % NANOSECONDS / 1000, 6, '0');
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

/* Returns its fields. */
static unsigned add_name_and_heading(const struct script *script, const struct sample *sample,
                                     unsigned left_out, struct workspace *workspace,
                                     struct text *out)
{
    unsigned fields = script->fields_by_event[sample->raw.event->index] & ~left_out;
    bool has_stack =
        script->shows_stacks && event_has_stacks(sample->raw.leader) && (fields & FIELD_IP);
    if (fields & FIELD_COMM)
        add_thread_name(out, sample, has_stack ? 0 : COMM_WIDTH, &workspace->scratch);
    add_heading(script, &sample->raw, fields, out);
    return fields;
}

static void add_sample(const struct script *script, const struct batch *batch,
                       const struct sample *sample, struct bytes payload_line,
                       struct workspace *workspace, struct text *out)
{
    unsigned fields = add_name_and_heading(script, sample, 0, workspace, out);
    bool has_stack =
        (fields & FIELD_IP) && script->shows_stacks && event_has_stacks(sample->raw.leader);
    if (fields & FIELD_TRACE)
        text_add(out, payload_line.data, payload_line.size);
    if (has_stack)
        text_add_char(out, '\n');
    if (fields & FIELD_IP)
        us_add_frame_lines(&script->style, batch->frames.items + sample->first_frame,
                           sample->frame_count, workspace, out);
    if (has_stack || !(fields & FIELD_IP))
        text_add_char(out, '\n');
}

static void render(void *context, const struct batch *batch, struct workspace *workspace,
                   struct text *out)
{
    const struct script *script = context;
    struct text payloads = {0};
    if (script->tracepoints)
        us_print_payloads(script->tracepoints, batch, &payloads);
    out->failed |= payloads.failed;
    struct cursor lines = cursor_over(text_bytes(&payloads));
    for (size_t i = 0, next = 0; i <= batch->samples.count; i++) {
        for (; next < batch->asides.count && batch->asides.items[next].position == i; next++) {
            const struct aside *aside = &batch->asides.items[next];
            if (!aside->passes_filter)
                continue;
            add_name_and_heading(script, &aside->heading, FIELD_PERIOD | FIELD_EVENT, workspace,
                                 out);
            us_add_aside(aside, batch_payload(batch, &aside->heading), out);
        }
        if (i < batch->samples.count)
            add_sample(script, batch, &batch->samples.items[i], cursor_until(&lines, '\0'),
                       workspace, out);
    }
    us_text_free(&payloads);
}

static bool commit(void *context, struct bytes rendered, unspool_error *error)
{
    return output_write(&((const struct script *)context)->output, rendered, error);
}

static bool choose_fields(struct script *script, const char *list, unspool_error *error)
{
    unspool_recording *recording = script->style.recording;
    const struct events *events = &recording_header(recording)->events;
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
    if (script->style.fields & FIELD_TRACE)
        script->tracepoints = us_tracepoints_open(recording);
    return true;
}

static bool write_preamble(const struct script *script, unspool_error *error)
{
    struct text text = {0};
    us_add_preamble(&script->style.recording->reader.input, &text);
    bool is_written = output_flush(&script->output, &text, error);
    us_text_free(&text);
    return is_written;
}

bool unspool_recording_write_script(unspool_recording *recording,
                                    const unspool_script_options *given, unspool_write_fn *write,
                                    void *context, unspool_error *error)
{
    unspool_script_options options;
    if (!us_read_options(&options, sizeof options, given, error))
        return false;
    if (!us_check_flags(options.flags, UNSPOOL_SCRIPT_LOST_EVENTS, error))
        return false;

    const struct perf_header *header = recording_header(recording);
    unsigned version = us_header_perf_version(header);
    struct script script = {
        .output = {write, context},
        .style = {recording, .shows_file_offsets = version && version < FIRST_PERF_WITH_ADDRESSES},
        .fields_by_event = calloc(header->events.list.count, sizeof(unsigned)),
        .id_width = version && version < FIRST_PERF_WITH_WIDE_IDS ? 5 : 7,
        .shows_nanoseconds = options.flags & UNSPOOL_SCRIPT_NANOSECONDS,
        .shows_stacks = !(options.flags & UNSPOOL_SCRIPT_NO_STACKS),
    };
    bool is_done = (script.fields_by_event || us_fail_memory(error)) &&
                   choose_fields(&script, options.fields, error) &&
                   (!(options.flags & UNSPOOL_SCRIPT_HEADER) || write_preamble(&script, error));
    struct selection selection = {NULL, script.shows_stacks, script.tracepoints != NULL, false,
                                  us_aside_types(options.flags)};
    is_done = is_done &&
              us_run_pipeline(recording, &(struct sink){&script, selection, render, commit}, error);
    us_tracepoints_close(script.tracepoints);
    free(script.fields_by_event);
    return is_done;
}
