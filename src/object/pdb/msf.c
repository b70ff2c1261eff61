#include "object/pdb/msf.h"

#include <stdlib.h>

#include "base/error.h"

enum {
    SMALLEST_BLOCK = 512,
    LARGEST_BLOCK = 64 << 10,
    MOST_STREAMS = UINT16_MAX, /* Which is the number that stands for none. */
};

#define DELETED_STREAM UINT32_MAX

static const char magic[32] = "Microsoft C/C++ MSF 7.00\r\n\x1a\x44S";

bool us_is_msf(struct bytes image)
{
    return bytes_equal(bytes_slice(image, 0, sizeof magic),
                       (struct bytes){(const uint8_t *)magic, sizeof magic});
}

/* The bytes at `offset`, as far as the next blocks follow each other in the file. */
static struct bytes run_at(const struct msf *msf, const struct msf_stream *stream, uint64_t offset,
                           uint64_t most)
{
    struct cursor numbers = cursor_at(stream->blocks, 4 * (offset / msf->block_size));
    uint64_t first = cursor_u32(&numbers), skipped = offset % msf->block_size;
    uint64_t size = msf->block_size - skipped;
    for (uint64_t next = first + 1; size < most && cursor_u32(&numbers) == next; next++)
        size += msf->block_size;
    return bytes_slice(msf->image, first * msf->block_size + skipped, MIN(size, most));
}

static struct bytes read_part(const struct msf *msf, const struct msf_stream *stream,
                              uint64_t offset, uint64_t size, struct text *scratch)
{
    if (offset >= stream->size)
        return (struct bytes){0};
    size = MIN(size, stream->size - offset);
    struct bytes run = run_at(msf, stream, offset, size);
    if (run.size == size)
        return run;
    scratch->size = 0;
    while (run.size && text_reserve(scratch, (size_t)size - scratch->size)) {
        text_add(scratch, run.data, run.size);
        run = run_at(msf, stream, offset + scratch->size, size - scratch->size);
    }
    return text_bytes(scratch);
}

static struct bytes load(struct msf *msf, struct msf_stream *stream)
{
    if (once_begin(&stream->loaded)) {
        stream->contents = read_part(msf, stream, 0, stream->size, &stream->copy);
        heap_count_add(&msf->heap_size, stream->copy.capacity);
        us_once_end(&stream->loaded);
    }
    return stream->contents;
}

/* Takes a stream's block numbers from a list. It ends at the first that the file lacks. */
static void take_blocks(struct msf *msf, struct cursor *list, uint32_t size,
                        struct msf_stream *stream)
{
    stream->blocks =
        cursor_array(list, ((uint64_t)size + msf->block_size - 1) / msf->block_size, 4);
    uint64_t held = 0, blocks_in_file = msf->image.size / msf->block_size;
    for (struct cursor numbers = cursor_over(stream->blocks);
         cursor_left(&numbers) && cursor_u32(&numbers) < blocks_in_file;)
        held += msf->block_size;
    stream->size = (uint32_t)MIN(size, held);
    msf->is_cut_short |= held < size;
}

/* The header lists the blocks that list the directory's blocks. */
static struct bytes read_directory(struct msf *msf, struct cursor *header)
{
    uint32_t size = cursor_u32(header);
    cursor_skip(header, 4);
    if (size > msf->image.size)
        return (struct bytes){0};
    struct msf_stream list = {0};
    take_blocks(msf, header, (size / msf->block_size + (size % msf->block_size != 0)) * 4, &list);
    struct cursor numbers = cursor_over(load(msf, &list));
    take_blocks(msf, &numbers, size, &msf->directory);
    struct bytes directory = load(msf, &msf->directory);
    us_text_free(&list.copy);
    return directory;
}

const char *us_msf_open(struct msf *msf, struct bytes image)
{
    struct cursor header = cursor_at(image, sizeof magic);
    *msf = (struct msf){image, .block_size = cursor_u32(&header)};
    cursor_skip(&header, 8);
    if (msf->block_size < SMALLEST_BLOCK || msf->block_size > LARGEST_BLOCK)
        return "its header is cut short or damaged";
    struct cursor directory = cursor_over(read_directory(msf, &header));
    uint32_t count = cursor_u32(&directory);
    struct cursor sizes = cursor_over(cursor_array(&directory, count, 4));
    if (directory.failed || !count || count > MOST_STREAMS)
        return "its list of streams is cut short or damaged";
    msf->streams = calloc(count, sizeof *msf->streams);
    if (!msf->streams)
        return us_out_of_memory;
    heap_count_add(&msf->heap_size, count * sizeof *msf->streams);
    uint64_t total = 0;
    while (msf->stream_count < count) {
        struct msf_stream *stream = &msf->streams[msf->stream_count++];
        uint32_t size = cursor_u32(&sizes);
        take_blocks(msf, &directory, size == DELETED_STREAM ? 0 : size, stream);
        total += stream->size;
    }
    return total > image.size ? "its streams overlap" : NULL;
}

void us_msf_close(struct msf *msf)
{
    for (size_t i = 0; i < msf->stream_count; i++)
        us_text_free(&msf->streams[i].copy);
    us_text_free(&msf->directory.copy);
    free(msf->streams);
}

struct bytes us_msf_stream(struct msf *msf, size_t index)
{
    return index < msf->stream_count ? load(msf, &msf->streams[index]) : (struct bytes){0};
}

struct bytes us_msf_part(const struct msf *msf, size_t index, uint64_t offset, uint64_t size,
                         struct text *scratch)
{
    return index < msf->stream_count ? read_part(msf, &msf->streams[index], offset, size, scratch)
                                     : (struct bytes){0};
}
