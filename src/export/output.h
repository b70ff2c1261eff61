/* Where an output's bytes go. */
#ifndef UNSPOOL_EXPORT_OUTPUT_H
#define UNSPOOL_EXPORT_OUTPUT_H

#include <unspool/recording.h>

#include "base/error.h"
#include "base/text.h"

struct output {
    unspool_write_fn *write;
    void *context;
};

static inline bool output_write(const struct output *output, struct bytes bytes,
                                unspool_error *error)
{
    return !bytes.size || output->write(output->context, bytes.data, bytes.size) ||
           us_fail(error, UNSPOOL_ERROR_IO, "the output could not be written");
}

/* Writes the text and empties it. */
static inline bool output_flush(const struct output *output, struct text *text,
                                unspool_error *error)
{
    struct bytes bytes = text_bytes(text);
    text->size = 0;
    return text->failed ? us_fail_memory(error) : output_write(output, bytes, error);
}

/* The same, but only once the text is large enough to be worth a write. */
static inline bool output_flush_if_full(const struct output *output, struct text *text,
                                        unspool_error *error)
{
    enum {
        FULL_SIZE = 256 << 10
    };
    return text->size < FULL_SIZE || output_flush(output, text, error);
}

#endif
