/*
 * Writes the stored file as its records come, and completes its header at the end.
 *
 * A live recording may be killed at any moment, so its file is kept readable throughout. The
 * features that are known at the start go before the records. After each batch, a copy of their
 * table follows the records, where perf looks for it, and the header states the new size.
 */
#include <unistd.h>

#include "base/system.h"
#include "base/temporary.h"
#include "perf/data/data.h"
#include "perf/data/names.h"
#include "perf/data/preview.h"

#if UNSPOOL_WITH_ZSTD
#include <zstd.h>
#endif

enum {
    WRITTEN_AT_ONCE = 256 << 10
};

struct writer {
    const struct data_request *request;
    unspool_write_at_fn *write_at;
    void *context;
    bool is_kept_readable;

    struct data_layout layout; /* Its `records_size` counts only what has been written. */
    struct data_totals totals;
    struct text pending;     /* Records that are yet to be written. */
    struct text early_table; /* Empty unless the file is kept readable. */
    bool has_kernel_build_id, is_finished;
    struct name_writer *names;
    void *packer;

    struct previewer *previewer; /* NULL unless the file is kept readable. */
    uint64_t preview_size;       /* Of the records that follow those in `layout`. */
};

/* ---- Putting bytes in their place ---- */

static bool fail_to_write(unspool_error *error)
{
    return us_fail(error, UNSPOOL_ERROR_IO, "the output could not be written");
}

static bool put(const struct writer *writer, uint64_t offset, const struct text *text,
                unspool_error *error)
{
    if (text->failed)
        return us_fail_memory(error);
    return !text->size || writer->write_at(writer->context, offset, text->data, text->size) ||
           fail_to_write(error);
}

static bool put_header(const struct writer *writer, const struct data_layout *layout,
                       unspool_error *error)
{
    struct text header = {0};
    us_add_file_header(writer->request, layout, &header);
    bool is_done = put(writer, 0, &header, error);
    us_text_free(&header);
    return is_done;
}

static uint64_t end_of_records(const struct writer *writer)
{
    return writer->layout.records_offset + writer->layout.records_size + writer->preview_size;
}

/* Writes records at the end, and adds their size to `*size`. This empties the text. */
static bool append(struct writer *writer, struct text *records, uint64_t *size,
                   unspool_error *error)
{
    size_t added = records->size;
    text_add(records, writer->early_table.data, writer->early_table.size);
    if (!put(writer, end_of_records(writer), records, error))
        return false;
    records->size = 0;
    *size += added;
    struct data_layout layout = writer->layout;
    layout.records_size += writer->preview_size;
    return !writer->is_kept_readable || put_header(writer, &layout, error);
}

static bool put_pending(struct writer *writer, size_t side_band_count, unspool_error *error)
{
    struct previewer *previewer = writer->previewer;
    bool is_done = (!previewer || us_previewer_pause(previewer) || fail_to_write(error)) &&
                   append(writer, &writer->pending, &writer->layout.records_size, error);
    if (previewer)
        us_previewer_resume(previewer, side_band_count);
    return is_done;
}

static bool put_preview(void *context, struct text *records)
{
    struct writer *writer = context;
    if (!records) {
        writer->preview_size = 0;
        return put_header(writer, &writer->layout, NULL);
    }
    end_record(records, begin_record(records, RECORD_FINISHED_ROUND, 0));
    return append(writer, records, &writer->preview_size, NULL);
}

/* ---- Records ---- */

#if UNSPOOL_WITH_ZSTD
/* All the compressed records share one zstd stream, which is flushed after each batch. */
static bool add_packed(struct writer *writer, struct bytes records, unspool_error *error)
{
    struct text *out = &writer->pending;
    if (!writer->packer && (writer->packer = ZSTD_createCCtx()))
        ZSTD_CCtx_setParameter(writer->packer, ZSTD_c_compressionLevel, PACKING_LEVEL);
    for (struct cursor rest = cursor_over(records); cursor_left(&rest);) {
        struct bytes part = cursor_bytes(&rest, MIN(cursor_left(&rest), LARGEST_PACKED_BATCH));
        ZSTD_inBuffer input = {part.data, part.size, 0};
        for (size_t left = 1; left;) {
            size_t start = begin_record(out, RECORD_COMPRESSED, 0);
            if (!writer->packer || !text_reserve(out, LARGEST_RECORD))
                return us_fail_memory(error);
            ZSTD_outBuffer output = {out->data, start + LARGEST_RECORD, out->size};
            left = ZSTD_compressStream2(writer->packer, &output, &input, ZSTD_e_flush);
            if (ZSTD_isError(left))
                return us_fail_memory(error);
            out->size = output.pos;
            end_record(out, start);
        }
    }
    return true;
}
#else
static bool add_packed(__attribute__((unused)) struct writer *writer,
                       __attribute__((unused)) struct bytes records, unspool_error *error)
{
    return us_fail(error, UNSPOOL_ERROR_UNSUPPORTED, "this build cannot write zstd");
}
#endif

static bool add_records(struct writer *writer, struct bytes records, unspool_error *error)
{
    writer->totals.unpacked_size += records.size;
    if (writer->request->is_compressed)
        return add_packed(writer, records, error);
    text_add(&writer->pending, records.data, records.size);
    return true;
}

/* Rounds let a reader know that the records are in order, without holding them all. */
static void end_round(struct writer *writer)
{
    end_record(&writer->pending, begin_record(&writer->pending, RECORD_FINISHED_ROUND, 0));
}

/* `commit` does not see the batch, so the facts that it needs are rendered before the records. */
static void render(void *context, const struct batch *batch, struct workspace *workspace,
                   struct text *out)
{
    struct bytes kernel_id = kernel_build_id(&batch->kernel);
    text_add_u64(out, ((const struct perf_batch *)batch->source_data)->side_band.count);
    text_add_u64(out, kernel_id.size);
    text_add(out, kernel_id.data, kernel_id.size);
    us_list_frames_to_name(((const struct writer *)context)->names, batch, out);
    us_render_records(context, batch, workspace, out);
}

static bool commit(void *context, struct bytes rendered, unspool_error *error)
{
    struct writer *writer = context;
    struct cursor cursor = cursor_over(rendered);
    size_t side_band_count = (size_t)cursor_u64(&cursor);
    struct bytes kernel_id = cursor_bytes(&cursor, cursor_u64(&cursor));
    if (writer->is_kept_readable && kernel_id.size && !writer->has_kernel_build_id) {
        add_build_id_record(&writer->pending, true, kernel_id, KERNEL_PATH);
        writer->has_kernel_build_id = true;
    }
    struct bytes notes;
    if (!us_make_name_notes(writer->names, &cursor, &notes))
        return us_fail_memory(error);
    uint64_t first = cursor_u64(&cursor), last = cursor_u64(&cursor);
    writer->totals.first_time = writer->totals.first_time ? writer->totals.first_time : first;
    writer->totals.last_time = MAX(writer->totals.last_time, last);

    if (!add_records(writer, notes, error) || !add_records(writer, cursor_rest(&cursor), error))
        return false;
    end_round(writer);
    bool can_wait = !writer->is_kept_readable && writer->pending.size < WRITTEN_AT_ONCE &&
                    !writer->pending.failed;
    return can_wait || put_pending(writer, side_band_count, error);
}

/* ---- The whole file ---- */

static void add_early_features(struct writer *writer, struct text *out)
{
    struct data_layout *layout = &writer->layout;
    layout->early_features_offset = FILE_HEADER_SIZE + out->size;
    text_add_string(out, UNFINISHED_MARK);
    size_t table = out->size;
    size_t table_size = us_add_features(writer->request, &writer->totals, FILE_HEADER_SIZE + table,
                                        layout->features, out);
    if (!out->failed)
        text_add(&writer->early_table, out->data + table, table_size);
    out->failed |= writer->early_table.failed;
    text_add_zeros(out, -out->size % sizeof(uint64_t));
}

static bool begin_file(struct writer *writer, unspool_error *error)
{
    struct text front = {0};
    us_add_events(writer->request, &front);
    if (writer->is_kept_readable)
        add_early_features(writer, &front);
    writer->layout.records_offset = FILE_HEADER_SIZE + front.size;
    bool is_done = put(writer, FILE_HEADER_SIZE, &front, error);
    us_text_free(&front);
    if (!is_done || !writer->is_kept_readable)
        return is_done;
    end_round(writer); /* perf takes a file with no records at all for a damaged one. */
    return put_pending(writer, 0, error) &&
           ((writer->previewer = us_previewer_new(writer->request, put_preview, writer)) ||
            us_fail_memory(error));
}

static bool finish_file(struct writer *writer, unspool_error *error)
{
    end_round(writer); /* As in begin_file(). */
    if (!put_pending(writer, 0, error))
        return false;
    struct data_layout layout = {.records_offset = writer->layout.records_offset,
                                 .records_size = writer->layout.records_size};
    if (!us_make_name_feature(writer->names, &writer->totals.jit_logs))
        return us_fail_memory(error);
    struct text features = {0};
    writer->totals.size = layout.records_size;
    us_add_features(writer->request, &writer->totals, end_of_records(writer), layout.features,
                    &features);
    bool is_done =
        put(writer, end_of_records(writer), &features, error) && put_header(writer, &layout, error);
    writer->is_finished = is_done;
    /* A preview may have been longer than what replaced it. */
    if (is_done && writer->is_kept_readable &&
        !writer->write_at(writer->context, end_of_records(writer) + features.size, NULL, 0))
        is_done = fail_to_write(error);
    us_text_free(&features);
    return is_done;
}

static bool write_file(struct writer *writer, unspool_error *error)
{
    const struct data_request *request = writer->request;
    keep_all_records(request->source);
    if (!(writer->names = us_name_writer_new(request->profiler)))
        return us_fail_memory(error);
    struct sink sink = {writer,
                        render,
                        commit,
                        .skips_names = true,
                        .stores_names = true,
                        .keeps_steps = true,
                        .lists_binaries = true};
    bool is_done = begin_file(writer, error) &&
                   profiler_feed_all(request->profiler, &sink, error) && finish_file(writer, error);
    us_previewer_free(writer->previewer);
    /* A write that failed halfway has overwritten the table. Putting it back needs no more room. */
    if (!is_done && writer->layout.records_size && !writer->is_finished)
        put(writer, end_of_records(writer), &writer->early_table, NULL);
#if UNSPOOL_WITH_ZSTD
    ZSTD_freeCCtx(writer->packer);
#endif
    us_name_writer_free(writer->names);
    us_text_free(&writer->pending);
    us_text_free(&writer->early_table);
    return is_done;
}

/* ---- Temporary files ---- */

struct spool {
    int descriptor;
    unspool_error failure;
};

static bool write_to_spool(void *context, uint64_t offset, const void *data, size_t size)
{
    struct spool *spool = context;
    return us_write_at(spool->descriptor, (struct bytes){data, size}, offset) ||
           us_fail_temporary_file(&spool->failure);
}

static bool cache_binaries(const struct data_request *request, unspool_error *error)
{
    return !(request->caches_binaries || request->keeps_binaries) || us_cache_binaries(request) ||
           us_fail_memory(error);
}

/* Returns the file's descriptor, or -1. */
static int store_in_temporary_file(const struct data_request *request, unspool_error *error)
{
    struct spool spool = {.descriptor = us_open_temporary_file()};
    if (spool.descriptor < 0) {
        us_fail_temporary_file(error);
        return -1;
    }
    if (write_file(&(struct writer){request, write_to_spool, .context = &spool}, error) &&
        cache_binaries(request, error))
        return spool.descriptor;
    if (spool.failure.status)
        us_fail(error, spool.failure.status, "%s", spool.failure.message);
    close(spool.descriptor);
    return -1;
}

bool us_store_in_order(const struct data_request *request, struct output output,
                       unspool_error *error)
{
    int file = store_in_temporary_file(request, error);
    if (file < 0)
        return false;
    struct text part = {0};
    bool is_done = text_reserve(&part, WRITTEN_AT_ONCE) || us_fail_memory(error);
    uint64_t offset = 0;
    for (ptrdiff_t size; is_done && (size = us_read_at(file, part.data, WRITTEN_AT_ONCE, offset));
         offset += part.size) {
        part.size = (size_t)MAX(size, 0);
        is_done = size < 0 ? us_fail_temporary_file(error)
                           : output_write(&output, text_bytes(&part), error);
    }
    us_text_free(&part);
    close(file);
    return is_done;
}

bool us_store_in_place(const struct data_request *request, unspool_write_at_fn *write_at,
                       void *context, unspool_error *error)
{
    bool is_live = !request->source->base.total_size;
    if (write_file(&(struct writer){request, write_at, context, .is_kept_readable = is_live},
                   error))
        return cache_binaries(request, error);
    if (is_live) /* The part that was written can be read, so it needs its binaries too. */
        cache_binaries(request, NULL);
    return false;
}
