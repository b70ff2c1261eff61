#include "perf/order.h"

#include <stdlib.h>

#include "base/prefetch.h"
#include "base/sort.h"
#include "perf/writing.h"

/* Rounds may be huge or absent. Past these limits, the older half of the queue goes early. */
enum {
    MOST_HELD_BYTES = 64 << 20,
    MOST_QUEUED_RECORDS = 1 << 18,
};

enum {
    PREFETCH_DISTANCE = 4,
};

struct queued_record {
    uint64_t time;
    uint64_t body_offset;
    struct stream *source;
    struct block *block; /* NULL if it must be read again. */
    uint32_t offset_in_block;
    uint16_t type, misc, size;
};

static void leave_block(struct order *order, struct block *block)
{
    if (block && --block->queued == 0) {
        order->held_size -= block->size;
        us_block_release(block);
    }
}

static void keep_offsets_only(struct order *order)
{
    for (; order->first_in_memory < order->queue.count; order->first_in_memory++) {
        struct queued_record *record = &order->queue.items[order->first_in_memory];
        if (record->body_offset != NO_FILE_OFFSET) {
            leave_block(order, record->block);
            record->block = NULL;
        }
    }
}

static void forget_departed(struct order *order)
{
    if (!order->next)
        return;
    struct queued_record *records = order->queue.items;
    order->queue.count -= order->next;
    memmove(records, records + order->next, order->queue.count * sizeof *records);
    order->next = order->released = order->first_in_memory = 0;
}

static bool sort(struct order *order)
{
    forget_departed(order);
    order->first_in_memory = 0;
    return us_sort_by_key(order->queue.items, order->queue.count, sizeof *order->queue.items);
}

bool us_order_add(struct order *order, const struct stored_record *stored, uint64_t time,
                  struct stream *source)
{
    const struct record *record = &stored->record;
    struct block *block = stored->block;
    forget_departed(order);
    struct queued_record queued = {
        .time = time,
        .body_offset = stored->body_offset,
        .source = source,
        .block = block,
        .offset_in_block = (uint32_t)(record->body.data - block->data),
        .type = (uint16_t)record->type,
        .misc = record->misc,
        .size = (uint16_t)record->body.size,
    };
    if (!vec_push(&order->queue, queued))
        return false;
    if (block->queued++ == 0) {
        us_block_hold(block);
        order->held_size += block->size;
    }
    order->newest_time = MAX(order->newest_time, time);

    if (UNLIKELY(order->held_size > MOST_HELD_BYTES))
        keep_offsets_only(order);
    if (LIKELY(order->held_size <= MOST_HELD_BYTES && order->queue.count < MOST_QUEUED_RECORDS))
        return true;
    bool is_sorted = sort(order);
    order->released = (order->queue.count + 1) / 2;
    return is_sorted;
}

bool us_order_end_round(struct order *order, uint64_t promised_time)
{
    bool is_sorted = sort(order);
    order->released = count_keys_up_to(order->queue.items, order->queue.count,
                                       sizeof *order->queue.items, order->promised_time);
    order->promised_time = promised_time;
    return is_sorted;
}

static const uint8_t *read_again(struct order *order, const struct queued_record *queued,
                                 unspool_error *error)
{
    struct stream *source = queued->source;
    uint8_t *body = us_block_append(source->pool, &order->reread, queued->size);
    size_t got;
    if (!body)
        us_fail_memory(error);
    else if (us_stream_read(source, queued->body_offset, body, queued->size, &got) &&
             got == queued->size)
        return body;
    else
        fail_as_changed(source, error);
    return NULL;
}

/* A sample ends with the size of its stack, and other records with their time. */
static void prefetch_record(const struct queued_record *queued)
{
    if (!queued->block)
        return;
    const uint8_t *body = queued->block->data + queued->offset_in_block;
    prefetch_bytes((struct bytes){body, MIN(queued->size, USUAL_RECORD_START)});
    prefetch(body + queued->size - 1);
}

bool us_order_next(struct order *order, struct stored_record *stored, unspool_error *error)
{
    const struct queued_record *queued = &order->queue.items[order->next++];
    if (order->next + PREFETCH_DISTANCE < order->released)
        prefetch_record(queued + PREFETCH_DISTANCE);
    leave_block(order, order->lent);
    order->lent = queued->block;
    const uint8_t *body = queued->block ? queued->block->data + queued->offset_in_block
                                        : read_again(order, queued, error);
    stored->record = (struct record){queued->type, queued->misc, {body, queued->size}};
    stored->block = queued->block ? queued->block : order->reread;
    order->late_count += queued->time && queued->time < order->last_time;
    order->last_time = MAX(order->last_time, queued->time);
    return body != NULL;
}

void us_order_add_waiting(const struct order *order, struct text *out)
{
    for (size_t i = order->next; i < order->queue.count; i++) {
        const struct queued_record *queued = &order->queue.items[i];
        struct bytes body = {queued->block->data + queued->offset_in_block, queued->size};
        add_record(out, &(struct record){queued->type, queued->misc, body});
    }
}

void us_order_free(struct order *order)
{
    for (size_t i = order->next; i < order->queue.count; i++)
        leave_block(order, order->queue.items[i].block);
    leave_block(order, order->lent);
    us_block_release(order->reread);
    free(order->queue.items);
}
