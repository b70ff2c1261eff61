/* A demangler's output: the caller's buffer, and what is left of it. */
#ifndef UNSPOOL_DEMANGLE_OUTPUT_H
#define UNSPOOL_DEMANGLE_OUTPUT_H

#include <stdbool.h>
#include <string.h>

struct name_output {
    char *at;
    size_t room; /* 0 once something did not fit. */
};

static inline struct name_output output_into(char *out, size_t capacity)
{
    return (struct name_output){out, capacity};
}

static inline void put_bytes(struct name_output *output, const char *text, size_t size)
{
    if (size >= output->room) {
        output->room = 0;
        return;
    }
    memcpy(output->at, text, size);
    output->at += size;
    output->room -= size;
}

static inline void put_string(struct name_output *output, const char *text)
{
    put_bytes(output, text, strlen(text));
}

static inline void put_char(struct name_output *output, char character)
{
    put_bytes(output, &character, 1);
}

/* Adds the NUL. Returns false if the name did not fit. */
static inline bool end_name(struct name_output *output)
{
    if (output->room)
        *output->at = '\0';
    return output->room;
}

#endif
