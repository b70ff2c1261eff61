/* The records, which wait in a temporary file until the header can state their size. */
#include <errno.h>
#include <stdio.h>

#include "perf/data/data.h"
#include "perf/labels.h"

#if UNSPOOL_WITH_ZSTD
#include <zstd.h>
#endif

enum {
    LARGEST_RECORD = UINT16_MAX & ~7,
    MOST_FIXED_BYTES = 128, /* Of a sample. */
    COPIED_AT_ONCE = 1 << 20,
};

struct writer {
    const struct data_request *request;
    FILE *spool;
    struct data_totals totals;
    void *packer;
    struct text packed;
};

static void add_side_band(const struct side_band_record *record, struct text *out)
{
    const struct raw_sample *raw = &record->origin;
    struct bytes body = raw->payload;
    size_t start = begin_record(out, record->type, record->misc);
    text_add(out, body.data, MIN(body.size, LARGEST_RECORD - MOST_FIXED_BYTES));
    if (record->type == RECORD_LOST && body.size >= sizeof(uint64_t))
        text_patch(out, start + RECORD_HEADER_SIZE, &(uint64_t){raw->event->index + 1},
                   sizeof(uint64_t));
    add_pair(out, raw->pid, raw->tid);
    text_add_u64(out, raw->time);
    if (stored_fields(raw->event) & SAMPLE_CPU)
        text_add_u64(out, raw->cpu);
    text_add_u64(out, raw->event->index + 1);
    end_record(out, start);
}

static void add_addresses(uint64_t context, const unspool_frame *frames, size_t count,
                          struct text *out)
{
    if (count)
        text_add_u64(out, context);
    for (size_t i = 0; i < count; i++)
        text_add_u64(out, frames[i].address);
}

/* A record holds under 64 KB, so a deep stack may not fit. */
static size_t count_frames_that_fit(const struct sample *sample, const unspool_frame *frames,
                                    size_t room)
{
    size_t count = 0;
    for (uint64_t sp = 0; count < sample->frame_count; count++) {
        size_t size = sizeof(uint64_t);
        if (count >= sample->kernel_frame_count) {
            size += us_size_of_frame_labels(&frames[count], sp);
            sp = frames[count].sp;
        }
        if (size > room)
            break;
        room -= size;
    }
    return count;
}

static void add_stack(const struct sample *sample, const unspool_frame *frames,
                      struct bytes payload, struct text *out)
{
    size_t room =
        count_frames_that_fit(sample, frames, LARGEST_RECORD - MOST_FIXED_BYTES - payload.size);
    size_t kernel_count = MIN(sample->kernel_frame_count, room), user_count = room - kernel_count;
    struct stack_labels labels = {
        .end = sample->frame_count > room ? UNSPOOL_END_DEPTH_LIMIT : sample->end,
        .is_unwound = location_is_unwound(frames[sample->frame_count - 1].tag),
        .was_copy_full = sample->was_copy_full,
    };
    text_add_u64(out, kernel_count + (kernel_count > 0) + user_count + (user_count > 0));
    add_addresses(CONTEXT_KERNEL, frames, kernel_count, out);
    add_addresses(CONTEXT_USER, frames + kernel_count, user_count, out);
    us_add_labelled_payload(out, payload, labels, frames + kernel_count, user_count);
}

static void add_sample(const struct batch *batch, const struct sample *sample,
                       const struct raw_sample *raw, struct text *out)
{
    uint64_t fields = stored_fields(raw->event);
    struct bytes payload = raw->payload;
    payload.size = MIN(payload.size, LARGEST_RECORD - 2 * MOST_FIXED_BYTES);
    size_t start = begin_record(out, RECORD_SAMPLE, raw->mode);
    text_add_u64(out, raw->event->index + 1);
    text_add_u64(out, raw->ip);
    add_pair(out, raw->pid, raw->tid);
    text_add_u64(out, raw->time);
    if (fields & SAMPLE_CPU)
        text_add_u64(out, raw->cpu);
    text_add_u64(out, raw->period);
    if (fields & SAMPLE_CALLCHAIN) {
        add_stack(sample, frames_of_sample(batch, sample), payload, out);
    } else if (fields & SAMPLE_RAW) {
        size_t padding = (sizeof(uint32_t) - payload.size) % sizeof(uint64_t);
        text_add_u32(out, (uint32_t)(payload.size + padding));
        text_add(out, payload.data, payload.size);
        text_add_zeros(out, padding);
    }
    end_record(out, start);
}

/* A batch is rendered as the times of its first and last samples, and then its records. */
static void render(__attribute__((unused)) void *context, const struct batch *batch,
                   __attribute__((unused)) struct workspace *workspace, struct text *out)
{
    const struct perf_batch *records = batch->source_data;
    size_t count = batch->samples.count;
    text_add_u64(out, count ? batch->samples.items[0].time : 0);
    text_add_u64(out, count ? batch->samples.items[count - 1].time : 0);
    for (size_t i = 0, next = 0; i <= count; i++) {
        for (; next < records->side_band.count && records->side_band.items[next].position == i;
             next++)
            add_side_band(&records->side_band.items[next], out);
        if (i < count)
            add_sample(batch, &batch->samples.items[i], &records->samples.items[i], out);
    }
}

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
    struct sink sink = {&writer, render, commit, .skips_names = true, .lists_binaries = true};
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
