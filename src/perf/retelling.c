#include "perf/retelling.h"

#include "perf/writing.h"

enum {
    LARGEST_HISTORY = 16 << 20,
    /* Only damaged records make a batch larger than these. */
    MOST_RECENT_BYTES = 32 << 20,
    MOST_RECENT_HOLDS = 512,
};

void us_input_watch_waits(struct perf_input *input, void (*on_wait)(void *context), void *context)
{
    struct stream *stream = us_input_stream(input);
    stream->on_wait = on_wait;
    stream->wait_context = context;
    input->is_remembering = on_wait != NULL;
}

/* Samples are large, so they are not copied. One hold serves a run of them in the same block. */
static void remember_sample(struct perf_input *input, struct stored_record stored)
{
    size_t count = input->recent.count;
    bool is_held = count && input->recent.items[count - 1].block == stored.block;
    input->recent_size += RECORD_HEADER_SIZE + stored.record.body.size;
    input->recent_holds += !is_held;
    if (input->recent_size <= MOST_RECENT_BYTES && input->recent_holds <= MOST_RECENT_HOLDS &&
        vec_push(&input->recent, stored) && !is_held)
        us_block_hold(stored.block);
}

void us_input_forget_samples(struct perf_input *input)
{
    const struct stored_record *recent = input->recent.items;
    for (size_t i = 0; i < input->recent.count; i++) {
        if (!i || recent[i].block != recent[i - 1].block)
            us_block_release(recent[i].block);
    }
    input->recent.count = input->recent_size = input->recent_holds = 0;
}

/* Whether later samples depend on such a record. */
static bool is_lasting(uint32_t type)
{
    if (type < RECORD_ATTR)
        return type != RECORD_SAMPLE && type != RECORD_CALLCHAIN_DEFERRED;
    return type == RECORD_ATTR || type == RECORD_FEATURE || type == RECORD_BUILD_ID ||
           type == RECORD_SIMPLEPERF_EVENT_ID;
}

void us_input_remember(struct perf_input *input, const struct stored_record *stored)
{
    const struct record *record = &stored->record;
    struct text *history = &input->history;
    if (history->failed || us_input_stream(input)->is_seekable)
        return;
    if (!is_lasting(record->type)) {
        if (input->is_remembering)
            remember_sample(input, *stored);
        return;
    }
    add_record(history, record);
    if (history->size > LARGEST_HISTORY) {
        us_text_free(history);
        history->failed = true;
    }
}

bool us_input_retell(const struct perf_input *input, struct text *out, uint64_t *offset)
{
    const struct stream *stream = us_input_stream(input);
    if (input->history.failed || stream->decoder) /* Nobody can join a zstd stream midway. */
        return false;
    text_add_string(out, "PERFILE2");
    text_add_u64(out, PIPE_HEADER_SIZE);
    text_add(out, input->history.data, input->history.size);
    for (size_t i = 0; i < input->recent.count; i++)
        add_record(out, &input->recent.items[i].record);
    us_order_add_waiting(&input->order, out);
    const struct window *window = &stream->stored;
    if (window->block)
        text_add(out, window->block->data + window->taken, window->block->used - window->taken);
    *offset = stream->offset;
    return !out->failed;
}

ssize_t us_input_peek(const struct perf_input *input, uint64_t offset, void *out, size_t size)
{
    const struct stream *stream = us_input_stream(input);
    return offset < stream->offset
               ? -1
               : us_backlog_peek(&stream->backlog, offset - stream->offset, out, size);
}
