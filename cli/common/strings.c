/* Printing names and paths through the library's escaper, and comparing them. */
#include <string.h>
#include <strings.h>

#include <unspool/text.h>

#include "cli.h"

bool write_to_stream(void *stream, const void *data, size_t size)
{
    return fwrite_unlocked(data, 1, size, stream) == size;
}

void write_plain_text(FILE *stream, const char *text)
{
    unspool_write_escaped(text, UNSPOOL_ESCAPE_CONTROLS, write_to_stream, stream);
}

void print_plain_text(const char *text)
{
    write_plain_text(stdout, text);
}

void write_utf8_text(FILE *stream, const char *text)
{
    unspool_write_escaped(text, UNSPOOL_ESCAPE_UTF8, write_to_stream, stream);
}

void write_json_string(FILE *stream, const char *text)
{
    if (text)
        unspool_write_escaped(text, UNSPOOL_ESCAPE_JSON, write_to_stream, stream);
    else
        fputs_unlocked("null", stream);
}

void print_json_string(const char *text)
{
    write_json_string(stdout, text);
}

int compare_texts(const char *one, const char *other)
{
    return one == other ? 0 : one && other ? strcmp(one, other) : !one - !other;
}

bool starts_with(const char *text, const char *start)
{
    return text && strncasecmp(text, start, strlen(start)) == 0;
}

bool ends_with(const char *path, const char *ending)
{
    size_t size = strlen(path), ending_size = strlen(ending);
    return size >= ending_size && strcasecmp(path + size - ending_size, ending) == 0;
}
