/* The child process in which libtraceevent prints payloads, by the recording's formats. */
#include "perf/script/linux/tracepoint_printer.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/time.h>
#include <traceevent/event-parse.h>
#include <unistd.h>

#include "base/map.h"
#include "base/words.h"

enum {
    SOCKET = 0,
    SECONDS_FOR_A_TASK = 2,
    LARGEST_ANSWER = 64 << 20,
    /* A field's offset and size have 16 bits each, and libtraceevent checks few of them. */
    PAYLOAD_ROOM = 3 << 16,
};

struct printer {
    struct tep_handle *formats;
    struct trace_seq line;
    uint8_t *payload;
    struct map functions; /* By address: the text of the parent's answer. */
};

static void require(bool holds)
{
    if (!holds)
        _exit(1);
}

static char *name_function(void *context, unsigned long long *address, char **module)
{
    struct printer *printer = context;
    struct text *message = us_map_get(&printer->functions, *address);
    if (!message) {
        message = calloc(1, sizeof *message);
        require(message && us_map_put(&printer->functions, *address, message));
        text_add(message, address, sizeof *address);
        require(send_message(SOCKET, MESSAGE_ADDRESS, message) &&
                receive_message(SOCKET, message) == MESSAGE_FUNCTION);
    }
    *module = NULL;
    if (!message->size)
        return NULL;
    struct cursor answer = cursor_over(text_bytes(message));
    *address = cursor_u64(&answer);
    return (char *)cursor_string(&answer);
}

/* libtraceevent wants each text to end in a NUL, and may change the text. */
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

/* Reads lines of `0xADDRESS : "text"`, as libtraceevent's own reader trusts its input. */
static void read_kernel_strings(struct tep_handle *formats, struct bytes text, struct text *copy)
{
    for (struct cursor lines = cursor_over(text); cursor_left(&lines);) {
        struct cursor line = cursor_over(cursor_until(&lines, '\n'));
        uint64_t address = cursor_hex(&line);
        cursor_until(&line, '"');
        struct bytes quoted = cursor_rest(&line);
        /* libtraceevent drops the quotes and a last "\n" without checking the length. */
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

static void add_line(struct printer *printer, uint32_t format_id, struct bytes payload,
                     struct text *out)
{
    struct tep_event *format = tep_find_event(printer->formats, (int)format_id);
    struct cursor common = cursor_over(payload);
    if (format && cursor_u16(&common) == format->id && !common.failed) {
        memcpy(printer->payload, payload.data, payload.size);
        struct tep_record record = {.data = printer->payload, .size = (int)payload.size};
        trace_seq_reset(&printer->line);
        tep_print_event(printer->formats, &printer->line, &record, "%s", TEP_PRINT_INFO);
        trace_seq_terminate(&printer->line);
        require(printer->line.state == TRACE_SEQ__GOOD &&
                out->size + printer->line.len < LARGEST_ANSWER);
        us_text_add_printable(out, printer->line.buffer);
        memset(printer->payload, 0, payload.size);
    }
    text_add_char(out, '\0');
}

/* A fault must run none of the parent's handlers, print nothing and leave no core. */
static void leave_parent(int socket)
{
    sigset_t blocked;
    sigfillset(&blocked);
    sigdelset(&blocked, SIGPROF);
    require(signal(SIGPROF, SIG_DFL) != SIG_ERR && signal(SIGABRT, SIG_DFL) != SIG_ERR &&
            sigprocmask(SIG_SETMASK, &blocked, NULL) == 0 && prctl(PR_SET_DUMPABLE, 0) == 0 &&
            dup2(socket, SOCKET) == SOCKET);
    closefrom(SOCKET + 1); /* A pipe that stayed open here would never end for its reader. */
}

static void begin_task(void)
{
    setitimer(ITIMER_PROF, &(struct itimerval){.it_value = {SECONDS_FOR_A_TASK, 0}}, NULL);
}

void us_become_printer(int socket, struct bytes tracing_data)
{
    leave_parent(socket);
    struct printer printer = {tep_alloc(), .payload = calloc(1, PAYLOAD_ROOM)};
    require(printer.formats && printer.payload);
    trace_seq_init(&printer.line);
    tep_set_loglevel(TEP_LOG_NONE);
    tep_set_function_resolver(printer.formats, name_function, &printer);
    begin_task();
    read_tracing_data(printer.formats, cursor_over(tracing_data));

    struct text request = {0}, lines = {0};
    while (receive_message(SOCKET, &request) == MESSAGE_PAYLOADS) {
        begin_task();
        lines.size = 0;
        for (struct cursor samples = cursor_over(text_bytes(&request)); cursor_left(&samples);) {
            uint32_t format_id = cursor_u32(&samples);
            add_line(&printer, format_id, cursor_bytes(&samples, cursor_u32(&samples)), &lines);
        }
        require(send_message(SOCKET, MESSAGE_LINES, &lines));
    }
    _exit(0);
}
