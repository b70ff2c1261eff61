/* The payloads of tracepoints: a printer is started, and given them a batch at a time. */
#include "export/script/script.h"

#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "export/script/linux/tracepoint_printer.h"

struct tracepoints {
    unspool_recording *recording;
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

struct tracepoints *us_tracepoints_open(unspool_recording *recording)
{
    struct bytes data = recording_header(recording)->features[FEATURE_TRACING_DATA];
    struct tracepoints *tracepoints = data.size ? calloc(1, sizeof *tracepoints) : NULL;
    if (!tracepoints || !start_printer(tracepoints, data)) {
        us_warn(&recording->warner, "%s: the payloads of tracepoints are not shown: %s",
                recording->reader.input.name,
                !data.size    ? "it lacks their formats"
                : tracepoints ? strerror(errno)
                              : "out of memory");
        free(tracepoints);
        return NULL;
    }
    tracepoints->recording = recording;
    pthread_mutex_init(&tracepoints->lock, NULL);
    return tracepoints;
}

static bool answer_with_function(const struct tracepoints *tracepoints, struct text *message)
{
    unspool_recording *recording = tracepoints->recording;
    struct cursor question = cursor_over(text_bytes(message));
    uint64_t start;
    const char *name = us_kernel_function(&recording->kernel, recording->whole_kernel.tag,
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
    for (size_t i = 0; i < batch->samples.count; i++) {
        const struct sample *sample = &batch->samples.items[i];
        struct bytes payload = batch_payload(batch, sample);
        text_add_u32(lines, (uint32_t)sample->raw.event->config);
        text_add_u32(lines, (uint32_t)payload.size);
        text_add(lines, payload.data, payload.size);
    }
    pthread_mutex_lock(&tracepoints->lock);
    if (!tracepoints->has_given_up && !ask_printer(tracepoints, lines)) {
        tracepoints->has_given_up = true;
        if (!lines->failed)
            us_warn(&tracepoints->recording->warner,
                    "%s: payloads of tracepoints are left out: libtraceevent failed on a damaged "
                    "format or payload, or ran out of memory",
                    tracepoints->recording->reader.input.name);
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
