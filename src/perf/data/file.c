/* Writes the file. The records wait in a temporary file until the header can state their size. */
#include <errno.h>
#include <stdio.h>

#include "perf/data/data.h"

#if UNSPOOL_WITH_ZSTD
#include <zstd.h>
#endif

enum {
    COPIED_AT_ONCE = 1 << 20
};

struct writer {
    const struct data_request *request;
    FILE *spool;
    struct data_totals totals;
    void *packer;
    struct text packed;
};

static bool spool(struct writer *writer, struct bytes bytes, unspool_error *error)
{
    writer->totals.size += bytes.size;
    return fwrite(bytes.data, 1, bytes.size, writer->spool) == bytes.size ||
           us_fail_errno(error, "a temporary file");
}

#if UNSPOOL_WITH_ZSTD
/* All the compressed records share one zstd stream, which is flushed after each batch. */
static bool spool_packed(struct writer *writer, struct bytes records, unspool_error *error)
{
    struct text *packed = &writer->packed;
    if (!writer->packer && (writer->packer = ZSTD_createCCtx()))
        ZSTD_CCtx_setParameter(writer->packer, ZSTD_c_compressionLevel, PACKING_LEVEL);
    for (struct cursor rest = cursor_over(records); cursor_left(&rest);) {
        struct bytes part = cursor_bytes(&rest, MIN(cursor_left(&rest), LARGEST_PACKED_BATCH));
        ZSTD_inBuffer input = {part.data, part.size, 0};
        for (size_t left = 1; left;) {
            packed->size = 0;
            size_t start = begin_record(packed, RECORD_COMPRESSED, 0);
            if (!writer->packer || !text_reserve(packed, LARGEST_RECORD))
                return us_fail_memory(error);
            ZSTD_outBuffer output = {packed->data, LARGEST_RECORD, packed->size};
            left = ZSTD_compressStream2(writer->packer, &output, &input, ZSTD_e_flush);
            if (ZSTD_isError(left))
                return us_fail_memory(error);
            packed->size = output.pos;
            end_record(packed, start);
            if (!spool(writer, text_bytes(packed), error))
                return false;
        }
    }
    return true;
}
#else
static bool spool_packed(__attribute__((unused)) struct writer *writer,
                         __attribute__((unused)) struct bytes records, unspool_error *error)
{
    return us_fail(error, UNSPOOL_ERROR_UNSUPPORTED, "this build cannot write zstd");
}
#endif

/* Rounds let a reader know that the records are in order, without holding them all. */
static bool end_round(struct writer *writer, unspool_error *error)
{
    const uint64_t round = RECORD_FINISHED_ROUND | (uint64_t)RECORD_HEADER_SIZE << 48;
    return spool(writer, (struct bytes){(const uint8_t *)&round, sizeof round}, error);
}

static bool commit(void *context, struct bytes rendered, unspool_error *error)
{
    struct writer *writer = context;
    struct cursor cursor = cursor_over(rendered);
    uint64_t first = cursor_u64(&cursor), last = cursor_u64(&cursor);
    writer->totals.first_time = writer->totals.first_time ? writer->totals.first_time : first;
    writer->totals.last_time = MAX(writer->totals.last_time, last);
    writer->totals.unpacked_size += cursor_left(&cursor);
    return (writer->request->is_compressed ? spool_packed : spool)(writer, cursor_rest(&cursor),
                                                                   error) &&
           end_round(writer, error);
}

static bool write_file(struct writer *writer, unspool_error *error)
{
    const struct output *output = &writer->request->output;
    struct text text = {0}, after = {0};
    us_frame_records(writer->request, &writer->totals, &text, &after);
    bool is_done =
        (fseek(writer->spool, 0, SEEK_SET) == 0 || us_fail_errno(error, "a temporary file")) &&
        output_flush(output, &text, error);
    while (is_done && !feof(writer->spool)) {
        if (text_reserve(&text, COPIED_AT_ONCE))
            text.size = fread(text.data, 1, COPIED_AT_ONCE, writer->spool);
        is_done = ferror(writer->spool) ? us_fail_errno(error, "a temporary file")
                                        : output_flush(output, &text, error);
    }
    is_done = is_done && output_flush(output, &after, error);
    us_text_free(&text);
    us_text_free(&after);
    return is_done;
}

bool us_write_data(const struct data_request *request, unspool_error *error)
{
    struct writer writer = {.request = request, .spool = tmpfile()};
    if (!writer.spool)
        return us_fail_errno(error, "a temporary file");
    request->source->has_perf_sink = request->source->keeps_payloads = true;
    request->source->side_band_types = UINT32_MAX;
    struct sink sink = {&writer, us_render_records, commit, .skips_names = true,
                        .lists_binaries = true};
    /* A file with no records at all would pass for an unfinished one. */
    bool is_done = profiler_feed_all(request->profiler, &sink, error) &&
                   end_round(&writer, error) && write_file(&writer, error);
    if (is_done && (request->caches_binaries || request->keeps_binaries))
        is_done = us_cache_binaries(request) || us_fail_memory(error);
#if UNSPOOL_WITH_ZSTD
    ZSTD_freeCCtx(writer.packer);
#endif
    us_text_free(&writer.packed);
    (void)fclose(writer.spool);
    return is_done;
}
