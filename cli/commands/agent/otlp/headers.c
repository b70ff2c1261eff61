#include "headers.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "cli.h"
#include "common/lines.h"
#include "reading/otlp_environment.h"

enum {
    SHORTEST_SECRET = 4,
};

static bool is_header_name(const char *name)
{
    for (const char *at = name; *at; at++) {
        if (!isalnum((unsigned char)*at) && !strchr("!#$%&'*+-.^_`|~", *at))
            return false;
    }
    return *name != '\0';
}

/* A line break would begin another header. An empty value is mostly a variable that was unset. */
static bool is_header_value(const char *value)
{
    for (const char *at = value; *at; at++) {
        if (iscntrl((unsigned char)*at) && *at != '\t')
            return false;
    }
    return *value != '\0';
}

/* Takes "Name: value" or "Name=value". Gives what is wrong with it, or NULL. */
static const char *add_header(struct otlp_headers *headers, char *entry)
{
    const char *name = trim_blanks(strsep(&entry, ":="));
    const char *value = entry ? trim_blanks(entry) : "";
    if (!is_header_name(name) || !is_header_value(value))
        return "is not a header's name and value";
    if (headers->count == MOST_HEADERS)
        return "is one header too many";
    headers->items[headers->count].name = name;
    headers->items[headers->count++].value = value;
    return NULL;
}

bool parse_header_list(struct otlp_headers *headers, const char *list, unspool_error *error)
{
    headers->count = 0;
    if (snprintf(headers->text, sizeof headers->text, "%s", list) > MOST_HEADER_BYTES)
        return set_error(error, "the OTEL_* headers take over %d bytes", MOST_HEADER_BYTES);
    for (char *rest = headers->text, *pair; (pair = take_otel_pair(&rest));) {
        const char *fault = add_header(headers, pair);
        if (fault)
            return set_error(error, "entry %zu of the OTEL_* headers %s", headers->count + 1,
                             fault);
    }
    return true;
}

static bool read_text(struct otlp_headers *headers, const char *path, unspool_error *error)
{
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    ssize_t last = file < 0 ? -1 : 1;
    size_t size = 0;
    while (last > 0 && size < sizeof headers->text &&
           (last = read_some(file, headers->text + size, sizeof headers->text - size)) > 0)
        size += (size_t)last;
    int cause = errno;
    if (file >= 0)
        close(file);
    if (last < 0)
        return set_error(error, "%s: %s", path, strerror(cause));
    if (size > MOST_HEADER_BYTES)
        return set_error(error, "%s: it is larger than %d bytes", path, MOST_HEADER_BYTES);
    headers->text[size] = '\0';
    return strlen(headers->text) == size || set_error(error, "%s: it is not UTF-8 text", path);
}

bool read_header_file(struct otlp_headers *headers, const char *path, unspool_error *error)
{
    headers->count = 0;
    if (!read_text(headers, path, error))
        return false;
    char *rest = headers->text + size_of_byte_order_mark(headers->text);
    const char *line_end = strchr(rest, '\n') ? "\n" : "\r";
    for (size_t number = 1; rest; number++) {
        char *line = trim_blanks(strsep(&rest, line_end));
        const char *fault = *line && *line != '#' ? add_header(headers, line) : NULL;
        if (fault)
            return set_error(error, "%s: line %zu %s", path, number, fault);
    }
    /* A file that is being rewritten is empty for a moment, and a request without it is refused. */
    return headers->count || set_error(error, "%s: it holds no header", path);
}

bool has_header(const struct otlp_headers *headers, const char *name)
{
    for (size_t i = 0; i < headers->count; i++) {
        if (strcasecmp(headers->items[i].name, name) == 0)
            return true;
    }
    return false;
}

void hide_header_values(const struct otlp_headers *headers, char *text)
{
    static const char separators[] = " \t,;=\"";
    size_t text_size = strlen(text);
    for (size_t i = 0; i < headers->count; i++) {
        for (const char *word = headers->items[i].value; *word; word += strspn(word, separators)) {
            size_t size = strcspn(word, separators);
            for (char *at = text; size >= SHORTEST_SECRET &&
                                  (at = memmem(at, text_size - (size_t)(at - text), word, size));
                 at += size)
                memset(at, '*', size);
            word += size;
        }
    }
}
