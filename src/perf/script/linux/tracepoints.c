/* The payloads of tracepoints: a printer is started, and given them a batch at a time. */
#include "perf/script/script.h"

#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "perf/script/linux/tracepoint_printer.h"

struct tracepoints {
    struct profiler *profiler;
    pid_t printer;
    pthread_mutex_t lock; /* Guards all that follows. */
    int socket;
    bool has_given_up;
};

static bool start_printer(struct tracepoints *tracepoints, struct bytes tracing_data)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return false;
    tracepoints->printer = fork();
    if (tracepoints->printer == 0)
        us_become_printer(ends[1], tracing_data);
    tracepoints->socket = ends[0];
    close(ends[1]);
    if (tracepoints->printer < 0)
        close(ends[0]);
    return tracepoints->printer > 0;
}

struct tracepoints *us_tracepoints_open(const struct perf_source *source, struct profiler *profiler)
{
    struct bytes data = perf_source_header(source)->features[FEATURE_TRACING_DATA];
    struct tracepoints *tracepoints = data.size ? calloc(1, sizeof *tracepoints) : NULL;
    if (!tracepoints || !start_printer(tracepoints, data)) {
        us_warn(&profiler->warner, "%s: the payloads of tracepoints are not shown: %s",
                source->base.name,
                !data.size    ? "it lacks their formats"
                : tracepoints ? strerror(errno)
                              : "out of memory");
        free(tracepoints);
        return NULL;
    }
    tracepoints->profiler = profiler;
    pthread_mutex_init(&tracepoints->lock, NULL);
    return tracepoints;
}

static bool answer_with_function(const struct tracepoints *tracepoints, struct text *message)
{
    struct profiler *profiler = tracepoints->profiler;
    struct cursor question = cursor_over(text_bytes(message));
    uint64_t start;
    const char *name = us_kernel_function(&profiler->kernel, profiler->whole_kernel.tag,
                                          cursor_u64(&question), false, &start);
    message->size = 0;
    if (name) {
        text_add(message, &start, sizeof start);
        text_add(message, name, strlen(name) + 1);
    }
    return send_message(tracepoints->socket, MESSAGE_FUNCTION, message);
}

/* Turns payloads into their lines. */
static bool ask_printer(const struct tracepoints *tracepoints, struct text *message)
{
    for (bool is_sent = send_message(tracepoints->socket, MESSAGE_PAYLOADS, message); is_sent;) {
        enum message_kind kind = receive_message(tracepoints->socket, message);
        if (kind != MESSAGE_ADDRESS)
            return kind == MESSAGE_LINES;
        is_sent = answer_with_function(tracepoints, message);
    }
    return false;
}

void us_print_payloads(struct tracepoints *tracepoints, const struct batch *batch,
                       struct text *lines)
{
    const struct perf_batch *records = batch->source_data;
    for (size_t i = 0; i < records->samples.count; i++) {
        const struct raw_sample *raw = &records->samples.items[i];
        struct bytes payload = raw->payload;
        text_add_u32(lines, (uint32_t)raw->event->config);
        text_add_u32(lines, (uint32_t)payload.size);
        text_add(lines, payload.data, payload.size);
    }
    pthread_mutex_lock(&tracepoints->lock);
    if (!tracepoints->has_given_up && !ask_printer(tracepoints, lines)) {
        tracepoints->has_given_up = true;
        if (!lines->failed)
            us_warn(&tracepoints->profiler->warner,
                    "%s: payloads of tracepoints are left out: libtraceevent failed on a damaged "
                    "format or payload, or ran out of memory",
                    tracepoints->profiler->source->name);
    }
    if (tracepoints->has_given_up)
        lines->size = 0;
    pthread_mutex_unlock(&tracepoints->lock);
}

void us_tracepoints_close(struct tracepoints *tracepoints)
{
    if (tracepoints) {
        shutdown(tracepoints->socket, SHUT_RDWR); /* Another child may have a copy of it. */
        close(tracepoints->socket);
        while (waitpid(tracepoints->printer, NULL, 0) < 0 && errno == EINTR)
            continue;
        pthread_mutex_destroy(&tracepoints->lock);
    }
    free(tracepoints);
}
