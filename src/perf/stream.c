#include "perf/stream.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/prefetch.h"

#if UNSPOOL_WITH_ZSTD
#include <zstd.h>
#include <zstd_errors.h>
#endif

enum {
    LONGEST_RECORD = UINT16_MAX,
    LARGEST_TRACING_DATA = 64 << 20,
    INTERRUPTION_MILLISECONDS = 50,
    /* Longer than our sampler is ever silent, so that its reader never wakes in vain. */
    IDLE_MILLISECONDS = 300,
    MOST_READS_AHEAD = 64,
    PREFETCHED_RECORDS = 4,
    LARGEST_PAGE = 64 << 10,
    MAPPED_AT_ONCE = 4 << 20, /* Whole huge pages. */
};

static bool is_readable_within(const struct stream *stream, int milliseconds)
{
    struct pollfd request = {.fd = stream->descriptor, .events = POLLIN};
    return poll(&request, 1, milliseconds) > 0;
}

/* Waits for a pipe to have more bytes or to end, if the wait can be interrupted. */
static bool is_interrupted(const struct stream *stream)
{
    if (stream->must_not_wait && !stream->is_seekable && backlog_is_empty(&stream->backlog) &&
        !is_readable_within(stream, 0))
        return true;
    while (stream->interruption && !*stream->interruption) {
        if (stream->is_seekable || !backlog_is_empty(&stream->backlog) ||
            is_readable_within(stream, IDLE_MILLISECONDS))
            return false;
    }
    return stream->interruption != NULL;
}

static bool read_some(struct stream *stream, uint64_t offset, void *out, size_t size, size_t *got)
{
    ssize_t result = 0;
    for (bool is_done = false; !is_done;) {
        result = stream->is_seekable ? pread(stream->descriptor, out, size, (off_t)offset)
                 : backlog_is_empty(&stream->backlog)
                     ? read(stream->descriptor, out, size)
                     : us_backlog_take(&stream->backlog, out, size);
        is_done = result >= 0 || (errno != EINTR && errno != EAGAIN);
        if (!is_done && errno == EAGAIN) /* The caller's descriptor is non-blocking. */
            is_readable_within(stream, -1);
    }
    *got = result < 0 ? 0 : (size_t)result;
    return result >= 0 || us_fail_errno(&stream->trouble, stream->name);
}

bool us_stream_read(struct stream *stream, uint64_t offset, void *out, size_t size, size_t *got)
{
    size_t part = 1;
    for (*got = 0; *got < size && part; *got += part) {
        if (!read_some(stream, offset + *got, (char *)out + *got, size - *got, &part))
            return false;
    }
    return true;
}

static struct bytes untaken(const struct window *window)
{
    const struct block *block = window->block;
    return block ? (struct bytes){block->data + window->taken, block->used - window->taken}
                 : (struct bytes){0};
}

static uint64_t offset_of_untaken(const struct stream *stream)
{
    return stream->offset - untaken(&stream->stored).size;
}

/* Moves a partial record to a new block if need be, so that it can be completed in place. */
static bool make_room(struct stream *stream, struct window *window, size_t padding)
{
    if (window->block && window->block->size - window->block->used > LONGEST_RECORD)
        return true;
    struct block *block = us_block_new(stream->pool);
    if (!block)
        return us_fail_memory(&stream->trouble);
    struct bytes partial = untaken(window);
    if (partial.size)
        memcpy(block->data + padding, partial.data, partial.size);
    block->used = padding + partial.size;
    us_block_release(window->block);
    *window = (struct window){block, padding};
    return true;
}

/*
 * A walk touches a small part of its sample's stack, and what is mapped is not copied. Returns
 * false if the file must be read instead.
 */
static bool map_more(struct stream *stream, size_t *got)
{
    struct stat status;
    if (!stream->may_map || fstat(stream->descriptor, &status) != 0)
        return false;
    uint64_t first = offset_of_untaken(stream), start = first - first % LARGEST_PAGE;
    uint64_t end = (stream->offset / MAPPED_AT_ONCE + 1) * MAPPED_AT_ONCE;
    end = MIN(end, MIN(stream->end, (uint64_t)status.st_size));
    *got = (size_t)(end - MIN(end, stream->offset));
    if (!*got)
        return true;
    struct block *block = us_block_map(stream->descriptor, start, (size_t)(end - start));
    if (!block)
        return stream->may_map = false;
    us_block_release(stream->stored.block);
    stream->stored = (struct window){block, (size_t)(first - start)};
    stream->mapped_end = end;
    return true;
}

static bool copy_more(struct stream *stream, size_t *got)
{
    /* The kernel copies fastest when both sides are aligned alike. */
    if (!make_room(stream, &stream->stored, offset_of_untaken(stream) % CACHE_LINE))
        return false;
    struct block *block = stream->stored.block;
    size_t wanted = (size_t)MIN(block->size - block->used, stream->end - stream->offset);
    if (!read_some(stream, stream->offset, block->data + block->used, wanted, got))
        return false;
    block->used += *got;
    return true;
}

static bool read_more(struct stream *stream)
{
    size_t got;
    if (!map_more(stream, &got) && !copy_more(stream, &got))
        return false;
    stream->offset += got;
    bool lacks_promised_bytes = stream->end != UINT64_MAX && stream->offset < stream->end;
    if (!got &&
        (lacks_promised_bytes || untaken(&stream->stored).size || untaken(&stream->unwrapped).size))
        us_fail(&stream->trouble, UNSPOOL_ERROR_FORMAT, "%s: cut short at byte %" PRIu64,
                stream->name, stream->offset);
    return got > 0;
}

/*
 * Each record's heading leads to the next, and a mapped one is not in the processor's cache. The
 * guess is that the next few records are of the same size, as samples with copies of stacks are.
 */
static void prefetch_after(struct bytes rest, size_t size)
{
    for (size_t i = 0; i < PREFETCHED_RECORDS; i++)
        prefetch_bytes(bytes_slice(rest, i * size, i ? CACHE_LINE : USUAL_RECORD_START));
}

static bool take_record(struct stream *stream, struct window *window, struct stored_record *stored)
{
    struct bytes rest = untaken(window);
    struct cursor cursor = cursor_over(rest);
    stored->record = cursor_record(&cursor);
    if (UNLIKELY(cursor.failed)) {
        struct cursor size = cursor_at(rest, RECORD_HEADER_SIZE - 2);
        if (cursor_u16(&size) < RECORD_HEADER_SIZE && !size.failed)
            us_fail(&stream->trouble, UNSPOOL_ERROR_FORMAT, "%s: damaged at byte %" PRIu64,
                    stream->name, offset_of_untaken(stream));
        return false;
    }
    bool is_in_file = stream->is_seekable && window == &stream->stored;
    stored->block = window->block;
    stored->body_offset =
        is_in_file ? offset_of_untaken(stream) + RECORD_HEADER_SIZE : NO_FILE_OFFSET;
    size_t size = cursor_offset(&cursor, rest);
    window->taken += size;
    prefetch_after(cursor_rest(&cursor), size);
    return true;
}

#if UNSPOOL_WITH_ZSTD
/* All the compressed records of a file share one zstd stream, which is never ended. */
static bool decompress_more(struct stream *stream)
{
    if (!stream->decoder && !(stream->decoder = ZSTD_createDStream()))
        return us_fail_memory(&stream->trouble);
    if (!make_room(stream, &stream->unwrapped, 0))
        return false;
    struct block *block = stream->unwrapped.block;
    struct bytes compressed = cursor_rest(&stream->compressed);
    ZSTD_inBuffer in = {compressed.data, compressed.size, 0};
    ZSTD_outBuffer out = {block->data, BLOCK_SIZE, block->used};
    size_t result = ZSTD_decompressStream(stream->decoder, &out, &in);
    if (ZSTD_getErrorCode(result) == ZSTD_error_memory_allocation)
        return us_fail_memory(&stream->trouble);
    if (ZSTD_isError(result))
        return us_fail(&stream->trouble, UNSPOOL_ERROR_FORMAT,
                       "%s: damaged before byte %" PRIu64 " (zstd: %s)", stream->name,
                       offset_of_untaken(stream), ZSTD_getErrorName(result));
    block->used = out.pos;
    cursor_skip(&stream->compressed, in.pos);
    stream->decoder_has_more = in.pos < in.size || out.pos == out.size;
    return true;
}
#else
static bool decompress_more(struct stream *stream)
{
    return us_fail(&stream->trouble, UNSPOOL_ERROR_UNSUPPORTED,
                   "%s: it is compressed, and this build has no zstd", stream->name);
}
#endif

/* The newer compressed record has under 8 bytes of padding. A length that leaves more is wrong. */
static struct cursor compressed_payload(const struct record *wrapper)
{
    struct cursor cursor = cursor_over(wrapper->body);
    if (wrapper->type == RECORD_COMPRESSED)
        return cursor;
    uint64_t size = cursor_u64(&cursor);
    bool is_plausible = size <= cursor_left(&cursor) && cursor_left(&cursor) - size < 8;
    return is_plausible ? cursor_take(&cursor, size) : cursor;
}

/* simpleperf's record holds its tracing data. perf's holds only the data's size. */
static bool unwrap_tracing_data(struct record *record)
{
    struct cursor cursor = cursor_over(record->body);
    struct bytes data = cursor_bytes(&cursor, cursor_u32(&cursor));
    bool is_inside = record->body.size > sizeof(uint64_t) && data.size;
    record->body = is_inside ? data : record->body;
    return is_inside;
}

/* These records are followed by data that their size leaves out. */
static bool take_attached_data(struct stream *stream, const struct record *record)
{
    struct cursor cursor = cursor_over(record->body);
    uint64_t left = record->type == RECORD_AUXTRACE ? cursor_u64(&cursor) : cursor_u32(&cursor);
    bool is_kept = record->type == RECORD_TRACING_DATA && left <= LARGEST_TRACING_DATA;
    stream->attached.size = 0;
    for (;;) {
        size_t part = (size_t)MIN(left, untaken(&stream->stored).size);
        text_add(&stream->attached, untaken(&stream->stored).data, is_kept ? part : 0);
        stream->stored.taken += part;
        left -= part;
        if (!left)
            return !stream->attached.failed || us_fail_memory(&stream->trouble);
        if (!read_more(stream))
            return false;
    }
}

bool us_stream_next(struct stream *stream, struct stored_record *stored)
{
    for (bool goes_on = !stream->has_ended; goes_on;) {
        const struct record *record = &stored->record;
        if (stream->decoder && take_record(stream, &stream->unwrapped, stored))
            return true;
        if (stream->trouble.status) {
            goes_on = false;
        } else if (stream->decoder_has_more) {
            goes_on = decompress_more(stream);
        } else if (!take_record(stream, &stream->stored, stored)) {
            if (!stream->trouble.status && is_interrupted(stream))
                return false;
            goes_on = !stream->trouble.status && read_more(stream);
        } else if (record->type == RECORD_COMPRESSED || record->type == RECORD_COMPRESSED2) {
            stream->compressed = compressed_payload(record);
            stream->decoder_has_more = true;
        } else if (record->type == RECORD_AUXTRACE ||
                   (record->type == RECORD_TRACING_DATA && !unwrap_tracing_data(&stored->record))) {
            goes_on = take_attached_data(stream, record);
            stored->record.body = text_bytes(&stream->attached);
            if (goes_on && stream->attached.size)
                return true;
        } else {
            return true;
        }
    }
    stream->has_ended = true;
    return false;
}

bool us_stream_is_intact(const struct stream *stream)
{
    struct stat status;
    return !stream->mapped_end || (fstat(stream->descriptor, &status) == 0 &&
                                   (uint64_t)status.st_size >= stream->mapped_end);
}

bool us_stream_read_ahead(struct stream *stream)
{
    if (stream->is_seekable || (stream->interruption && *stream->interruption))
        return false;
    for (size_t i = 0; i < MOST_READS_AHEAD; i++) {
        if (stream->on_wait)
            stream->on_wait(stream->wait_context);
        if (!is_readable_within(stream, INTERRUPTION_MILLISECONDS))
            break;
        if (!us_backlog_fill(&stream->backlog, stream->descriptor))
            return false;
    }
    return true;
}

void us_stream_close(struct stream *stream)
{
#if UNSPOOL_WITH_ZSTD
    ZSTD_freeDStream(stream->decoder);
#endif
    us_block_release(stream->stored.block);
    us_block_release(stream->unwrapped.block);
    close(stream->descriptor);
    us_backlog_free(&stream->backlog);
    us_text_free(&stream->attached);
    free(stream->name);
}
