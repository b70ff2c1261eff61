/* Printing names and paths through the library's escaper, and comparing them. */
#include <string.h>

#include <unspool/text.h>

#include "cli.h"

/* A failure stays in the stream's error flag, which the command checks when it ends. */
static bool write_to_stream(void *stream, const void *data, size_t size)
{
    fwrite_unlocked(data, 1, size, stream);
    return true;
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
