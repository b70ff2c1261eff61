/*
 * libtraceevent trusts its input: a damaged format or payload can crash it, or make it loop. So it
 * runs in a child process, and these messages pass over a socket.
 */
#ifndef UNSPOOL_PERF_SCRIPT_LINUX_TRACEPOINT_PRINTER_H
#define UNSPOOL_PERF_SCRIPT_LINUX_TRACEPOINT_PRINTER_H

#include <errno.h>
#include <sys/socket.h>

#include "base/text.h"

enum message_kind {
    MESSAGE_BROKEN,
    MESSAGE_PAYLOADS, /* To the printer: for each sample, a 32-bit format id and size, and a
                         payload. */
    MESSAGE_LINES,    /* Its answer: a string for each. */
    MESSAGE_ADDRESS,  /* From the printer, meanwhile: an address in the kernel. */
    MESSAGE_FUNCTION, /* The answer: its function's start and name, or nothing. */
};

struct message_heading {
    uint32_t kind, size;
};

static inline bool transfer(int socket, void *data, size_t size, bool sends)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = sends ? send(socket, (char *)data + done, size - done, MSG_NOSIGNAL)
                              : recv(socket, (char *)data + done, size - done, 0);
        if (count == 0 || (count < 0 && errno != EINTR))
            return false;
        done += (size_t)MAX(count, 0);
    }
    return true;
}

static inline bool send_message(int socket, enum message_kind kind, struct text *body)
{
    struct message_heading heading = {kind, (uint32_t)body->size};
    return !body->failed && transfer(socket, &heading, sizeof heading, true) &&
           transfer(socket, body->data, body->size, true);
}

static inline enum message_kind receive_message(int socket, struct text *body)
{
    struct message_heading heading;
    body->size = 0;
    if (!transfer(socket, &heading, sizeof heading, false) || !text_reserve(body, heading.size) ||
        !transfer(socket, body->data, heading.size, false))
        return MESSAGE_BROKEN;
    body->size = heading.size;
    return heading.kind;
}

/* For a process that was just forked. It answers until the socket is closed. */
_Noreturn void us_become_printer(int socket, struct bytes tracing_data);

#endif
