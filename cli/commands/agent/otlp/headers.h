/* The user's HTTP headers. They hold tokens, so no message quotes one. */
#ifndef UNSPOOL_CLI_AGENT_OTLP_HEADERS_H
#define UNSPOOL_CLI_AGENT_OTLP_HEADERS_H

#include <unspool/common.h>

enum {
    MOST_HEADER_BYTES = 64 << 10,
    MOST_HEADERS = 64,
};

struct otlp_headers {
    char text[MOST_HEADER_BYTES + 1];
    size_t count;
    struct {
        const char *name, *value; /* In `text`. */
    } items[MOST_HEADERS];
};

/* These replace all the headers. On failure they set the error's message. */

/* From OpenTelemetry's "name=value,name=value". */
bool parse_header_list(struct otlp_headers *headers, const char *list, unspool_error *error);
/* From a file with lines such as "Name: value". */
bool read_header_file(struct otlp_headers *headers, const char *path, unspool_error *error);

bool has_header(const struct otlp_headers *headers, const char *name);

/* Overwrites each word of a header's value in `text`, as a server may quote a token it refuses. */
void hide_header_values(const struct otlp_headers *headers, char *text);

#endif
