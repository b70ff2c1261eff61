/* The payloads of tracepoints, which libtraceevent prints by the recording's formats. */
#include "export/script/script.h"

#if UNSPOOL_WITH_TRACEEVENT

#include <stdlib.h>
#include <traceevent/event-parse.h>

#include "base/words.h"

enum {
    /* A field's offset and size have 16 bits each, and the library checks few of them. */
    PAYLOAD_ROOM = 3 << 16,
};

struct tracepoints {
    unspool_recording *recording;
    pthread_mutex_t lock; /* Guards all that follows. */
    struct tep_handle *formats;
    struct trace_seq line;
    uint8_t payload[PAYLOAD_ROOM];
};

static char *name_function(void *context, unsigned long long *address, char **module)
{
    unspool_recording *recording = context;
    uint64_t start;
    const char *name = us_kernel_function(&recording->kernel, recording->whole_kernel.tag, *address,
                                          false, &start);
    *module = NULL;
    if (name)
        *address = start;
    return (char *)name;
}

/* The library wants each text to end in a NUL, and may change it. */
static char *take_text(struct cursor *data, uint64_t size, struct text *copy)
{
    struct bytes text = cursor_bytes(data, size);
    copy->size = 0;
    text_add(copy, text.data, text.size);
    us_text_string(copy);
    return copy->failed || !copy->size ? NULL : copy->data;
}

static void read_formats(struct tep_handle *formats, struct cursor *data, const char *system,
                         struct text *copy)
{
    for (uint32_t count = cursor_u32(data); count-- && cursor_left(data);) {
        if (take_text(data, cursor_u64(data), copy))
            tep_parse_event(formats, copy->data, copy->size, system);
    }
}

/* Lines of `0xADDRESS : "text"`. The library's own reader of them trusts its input. */
static void read_kernel_strings(struct tep_handle *formats, struct bytes text, struct text *copy)
{
    for (struct cursor lines = cursor_over(text); cursor_left(&lines);) {
        struct cursor line = cursor_over(cursor_until(&lines, '\n'));
        uint64_t address = cursor_hex(&line);
        cursor_until(&line, '"');
        struct bytes quoted = cursor_rest(&line);
        /* It drops the quotes and a last "\n" by looking back from the end, unchecked. */
        copy->size = 0;
        us_text_format(copy, "\"%.*s", (int)quoted.size, (const char *)quoted.data);
        if (!line.failed && !copy->failed && strlen(copy->data) >= strlen("\"ab\""))
            tep_register_print_string(formats, copy->data, address);
    }
}

/* As trace-cmd.dat(5) lays it out, up to the kernel's format strings. */
static void read_tracing_data(struct tep_handle *formats, struct cursor data)
{
    struct text copy = {0};
    cursor_skip(&data, strlen("\027\010\104tracing"));
    cursor_string(&data);
    cursor_skip(&data, 1);
    tep_set_long_size(formats, cursor_u8(&data));
    tep_set_page_size(formats, (int)cursor_u32(&data));
    for (int header = 0; header < 2; header++) {
        cursor_string(&data);
        cursor_skip(&data, cursor_u64(&data));
    }
    read_formats(formats, &data, "ftrace", &copy);
    for (uint32_t count = cursor_u32(&data); count-- && cursor_left(&data);)
        read_formats(formats, &data, cursor_string(&data), &copy);
    cursor_skip(&data, cursor_u32(&data));
    read_kernel_strings(formats, cursor_bytes(&data, cursor_u32(&data)), &copy);
    us_text_free(&copy);
}

struct tracepoints *us_tracepoints_open(unspool_recording *recording)
{
    struct bytes data = recording_header(recording)->features[FEATURE_TRACING_DATA];
    struct tracepoints *tracepoints = data.size ? calloc(1, sizeof *tracepoints) : NULL;
    struct tep_handle *formats = tracepoints ? tep_alloc() : NULL;
    if (!formats) {
        us_warn(&recording->warner, "%s: the payloads of tracepoints are not shown: %s",
                recording->reader.input.name,
                data.size ? "out of memory" : "it lacks their formats");
        free(tracepoints);
        return NULL;
    }
    tracepoints->recording = recording;
    tracepoints->formats = formats;
    pthread_mutex_init(&tracepoints->lock, NULL);
    trace_seq_init(&tracepoints->line);
    tep_set_loglevel(TEP_LOG_NONE);
    tep_set_function_resolver(formats, name_function, recording);
    read_tracing_data(formats, cursor_over(data));
    return tracepoints;
}

void us_add_payload(struct tracepoints *tracepoints, const struct event *event,
                    struct bytes payload, struct text *out)
{
    pthread_mutex_lock(&tracepoints->lock);
    struct tep_event *format = tep_find_event(tracepoints->formats, (int)event->config);
    struct cursor common = cursor_over(payload);
    if (format && cursor_u16(&common) == format->id && !common.failed) {
        memcpy(tracepoints->payload, payload.data, payload.size);
        struct tep_record record = {.data = tracepoints->payload, .size = (int)payload.size};
        trace_seq_reset(&tracepoints->line);
        tep_print_event(tracepoints->formats, &tracepoints->line, &record, "%s", TEP_PRINT_INFO);
        trace_seq_terminate(&tracepoints->line);
        out->failed |= tracepoints->line.state != TRACE_SEQ__GOOD;
        us_text_add_printable(out, out->failed ? "" : tracepoints->line.buffer);
        memset(tracepoints->payload, 0, payload.size);
    }
    pthread_mutex_unlock(&tracepoints->lock);
}

void us_tracepoints_close(struct tracepoints *tracepoints)
{
    if (tracepoints) {
        trace_seq_destroy(&tracepoints->line);
        tep_free(tracepoints->formats);
        pthread_mutex_destroy(&tracepoints->lock);
    }
    free(tracepoints);
}

#else

struct tracepoints *us_tracepoints_open(unspool_recording *recording)
{
    us_warn(&recording->warner,
            "the payloads of tracepoints are not shown: this build lacks libtraceevent");
    return NULL;
}

void us_add_payload(struct tracepoints *tracepoints, const struct event *event,
                    struct bytes payload, struct text *out)
{
    (void)tracepoints, (void)event, (void)payload, (void)out;
}

void us_tracepoints_close(struct tracepoints *tracepoints)
{
    (void)tracepoints;
}

#endif
