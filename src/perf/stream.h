/* The records of one file or pipe, in stored order, with compressed ones unwrapped. */
#ifndef UNSPOOL_PERF_STREAM_H
#define UNSPOOL_PERF_STREAM_H

#include "base/error.h"
#include "base/text.h"
#include "perf/backlog.h"
#include "perf/block.h"
#include "perf/format.h"

#define NO_FILE_OFFSET UINT64_MAX

enum {
    USUAL_RECORD_START = 320, /* All of a mapping's record, or a sample's up to its stack. */
};

/* A block, and how much of it has been taken as records. */
struct window {
    struct block *block;
    size_t taken;
};

struct stream {
    char *name;
    int descriptor;
    bool is_seekable, may_map;
    uint64_t offset; /* Of the next byte to read. */
    uint64_t mapped_end;
    uint64_t end; /* UINT64_MAX if the records go on for as long as the file does. */
    struct block_pool *pool;
    struct backlog backlog;
    void (*on_wait)(void *context); /* See us_input_watch_waits(). */
    void *wait_context;

    struct window stored, unwrapped;
    void *decoder;
    struct cursor compressed; /* What the decoder has still to take. It lies in `stored`. */
    bool decoder_has_more;

    struct text attached; /* What followed the last record of tracing data. */

    const atomic_bool *interruption; /* If not NULL, a wait for a pipe ends when this is set. */
    bool must_not_wait;              /* A wait for a pipe ends at once. */
    bool has_ended;
    unspool_error trouble; /* Why the stream ended early, if it did. */
};

/* A whole record. It lasts until the next is taken, or for as long as its block is held. */
struct stored_record {
    struct record record;
    struct block *block;
    uint64_t body_offset; /* NO_FILE_OFFSET if it cannot be read again. */
};

/* Reads what is there, up to `size` bytes, from `offset` or from wherever a pipe is. */
bool us_stream_read(struct stream *stream, uint64_t offset, void *out, size_t size, size_t *got);

/* Returns false at the end, or with `has_ended` still false if it was interrupted. */
bool us_stream_next(struct stream *stream, struct stored_record *stored);

/* Whether the file still has all that was mapped of it. */
bool us_stream_is_intact(const struct stream *stream);

/* Spends a moment saving what a pipe's writer sends. Returns false if no more can be saved. */
bool us_stream_read_ahead(struct stream *stream);

static inline bool fail_as_changed(const struct stream *stream, unspool_error *error)
{
    return us_fail(error, UNSPOOL_ERROR_IO, "%s: it changed while it was being read", stream->name);
}

void us_stream_close(struct stream *stream);

#endif
