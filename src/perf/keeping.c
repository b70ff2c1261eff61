#include "perf/keeping.h"

#include "base/sort.h"
#include "perf/labels.h"
#include "perf/language_notes.h"

static bool hold_block(struct perf_batch *records, struct block *block, uint64_t batch_number)
{
    if (block->last_batch == batch_number)
        return true;
    if (!vec_push(&records->blocks, block))
        return false;
    us_block_hold(block)->last_batch = batch_number;
    return true;
}

/* Adds a sample's pieces of stack to its batch. Returns false if memory ran out. */
static bool attach_pieces(const struct waiting_pieces *waiting, struct batch *batch,
                          struct raw_sample *raw)
{
    struct perf_batch *records = batch->source_data;
    raw->first_piece = (uint32_t)records->pieces.count;
    raw->piece_count = (uint32_t)waiting->list.count;
    raw->stack_is_full = waiting->is_cut;
    size_t size = 0;
    for (size_t i = 0; i < raw->piece_count; i++) {
        const struct waiting_piece *next = &waiting->list.items[i];
        if (!hold_block(records, next->block, batch->number) ||
            !vec_push(&records->pieces, next->piece))
            return false;
        size += sizeof next->piece + next->piece.bytes.size;
    }
    /* The first and last blocks are shared with other samples, but those between are not. */
    batch->captured_size += MAX(size, (MAX(waiting->block_count, 2) - 2) * BLOCK_SIZE);
    return raw->piece_count < 2 || us_sort_by_key(records->pieces.items + raw->first_piece,
                                                  raw->piece_count, sizeof *records->pieces.items);
}

/*
 * Makes a stored sample's labels end with its continuation, if it has one, and counts that towards
 * the batch's size. Returns false if memory ran out.
 */
static bool take_continuation(struct perf_reader *reader, struct batch *batch,
                              struct raw_sample *raw)
{
    struct cursor labels = cursor_over(raw->labels);
    struct stack_labels stack = us_read_stack_labels(&labels);
    if (LIKELY(!stack.is_continued))
        return true;
    size_t depth = us_user_chain(raw).size / sizeof(uint64_t);
    if (stack.is_continuation_in_notes) {
        struct text whole = {0};
        us_add_labels_with_continuation(&whole, raw->labels, depth,
                                        text_bytes(&reader->continuation));
        raw->labels = text_bytes(&whole);
        bool is_kept = !whole.failed && keep_payload(batch->source_data, &raw->labels);
        us_text_free(&whole);
        if (!is_kept)
            return false;
    } else if (!keep_payload(batch->source_data, &raw->labels)) {
        return false; /* It is checked before it is expanded, and a mapped file could change. */
    }
    size_t count = us_find_continuation(raw->labels, depth, &(struct bytes){0});
    reader->broken_continuation_count += !count;
    batch->captured_size += count * sizeof(uint64_t) + raw->labels.size;
    return true;
}

/* Returns false if memory ran out. */
static bool take_language_steps(struct perf_reader *reader, struct profiler *profiler,
                                struct batch *batch)
{
    enum steps_status status =
        us_read_language_steps(profiler, batch, text_bytes(&reader->language_steps));
    reader->broken_steps_count += status == STEPS_DAMAGED;
    return status != STEPS_LACK_MEMORY;
}

bool us_keep_raw_sample(struct perf_source *source, struct profiler *profiler, struct batch *batch,
                        struct raw_sample *raw)
{
    struct perf_batch *records = batch->source_data;
    if (raw->labels.size && !take_continuation(&source->reader, batch, raw))
        return false;
    if (UNLIKELY(source->reader.language_steps.size) &&
        source->reader.language_steps_time == raw->time &&
        !take_language_steps(&source->reader, profiler, batch))
        return false;
    if (!source->reader.pieces.list.count || source->reader.pieces.time != raw->time)
        batch->captured_size += raw->stack_room + raw->chain.size;
    else if (!attach_pieces(&source->reader.pieces, batch, raw))
        return false;
    if (!source->keeps_payloads) {
        raw->payload = (struct bytes){0};
    } else if (raw->payload.size) {
        /* A payload may name the kernel's functions, unless it is an allocation's. */
        batch->needs_kernel_names |=
            !source->heap.keeps_log || raw->event->type == EVENT_TYPE_TRACEPOINT;
        if (!keep_payload(records, &raw->payload))
            return false;
    }
    return hold_block(records, raw->block, batch->number) && vec_push(&records->samples, *raw);
}
