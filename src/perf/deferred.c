#include "perf/deferred.h"

#include <stdlib.h>

#include "base/text.h"

enum {
    MOST_HELD_BYTES = 16 << 20,
};

struct waiting_sample {
    struct waiting_sample *next;
    struct raw_sample sample;
    uint64_t cookie;
    struct text chain;
};

static size_t size_of(const struct waiting_sample *waiting)
{
    return sizeof *waiting + waiting->sample.chain.size;
}

static void free_waiting(struct waiting_sample *waiting)
{
    us_text_free(&waiting->chain);
    free(waiting);
}

bool us_deferrals_hold(struct deferrals *deferrals, const struct raw_sample *sample)
{
    uint64_t kernel_size = (uint64_t)sample->chain.size - 2 * sizeof(uint64_t);
    struct cursor tail = cursor_at(sample->chain, kernel_size);
    if (LIKELY(cursor_u64(&tail) != CONTEXT_USER_DEFERRED))
        return false;
    struct waiting_sample *waiting = calloc(1, sizeof *waiting);
    struct waiting_sample *older = us_map_get(&deferrals->by_tid, (uint32_t)sample->tid);
    if (!waiting || !us_map_put(&deferrals->by_tid, (uint32_t)sample->tid, waiting)) {
        free(waiting);
        deferrals->is_out_of_memory = true;
        return true;
    }
    *waiting = (struct waiting_sample){older, *sample, cursor_u64(&tail), {0}};
    waiting->sample.registers = waiting->sample.stack = (struct bytes){0};
    waiting->sample.payload = waiting->sample.labels = waiting->sample.branches = (struct bytes){0};
    waiting->sample.register_abi = REGISTERS_NONE;
    text_add(&waiting->chain, sample->chain.data, (size_t)kernel_size);
    deferrals->held_size += size_of(waiting);
    if (deferrals->held_size > MOST_HELD_BYTES)
        us_deferrals_finish_all(deferrals);
    return true;
}

void us_deferrals_finish(struct deferrals *deferrals, int32_t tid, struct bytes body)
{
    static const uint64_t marker = CONTEXT_USER;
    struct cursor cursor = cursor_over(body);
    uint64_t cookie = cursor_u64(&cursor);
    struct bytes frames = cursor_array(&cursor, cursor_u64(&cursor), sizeof(uint64_t));
    struct waiting_sample *waiting = us_map_remove(&deferrals->by_tid, (uint32_t)tid), *older;
    for (; waiting; waiting = older) {
        if (frames.size && waiting->cookie == cookie) {
            text_add(&waiting->chain, &marker, sizeof marker);
            text_add(&waiting->chain, frames.data, frames.size);
        }
        older = waiting->next;
        waiting->next = deferrals->finished;
        deferrals->finished = waiting;
    }
}

static int compare_falling(const void *a, const void *b)
{
    return (*(const int32_t *)a < *(const int32_t *)b) -
           (*(const int32_t *)a > *(const int32_t *)b);
}

void us_deferrals_finish_all(struct deferrals *deferrals)
{
    VEC(int32_t) tids = {0};
    for (size_t i = 0; i < deferrals->by_tid.capacity; i++) {
        const struct map_slot *slot = &deferrals->by_tid.slots[i];
        if (slot->value && !vec_push(&tids, (int32_t)slot->key))
            deferrals->is_out_of_memory = true;
    }
    if (tids.count)
        qsort(tids.items, tids.count, sizeof *tids.items, compare_falling);
    for (size_t i = 0; i < tids.count; i++)
        us_deferrals_finish(deferrals, tids.items[i], (struct bytes){0});
    free(tids.items);
}

bool us_deferrals_next(struct deferrals *deferrals, struct block_pool *pool,
                       struct raw_sample *sample)
{
    struct waiting_sample *waiting = deferrals->finished;
    if (!waiting)
        return false;
    uint8_t *chain = us_block_append(pool, &deferrals->block, waiting->chain.size);
    deferrals->is_out_of_memory |= !chain || waiting->chain.failed;
    if (deferrals->is_out_of_memory)
        return false;
    if (waiting->chain.size)
        memcpy(chain, waiting->chain.data, waiting->chain.size);
    *sample = waiting->sample;
    sample->block = deferrals->block;
    sample->chain = (struct bytes){chain, waiting->chain.size};
    deferrals->finished = waiting->next;
    deferrals->held_size -= size_of(waiting);
    free_waiting(waiting);
    return true;
}

static void free_list(struct waiting_sample *waiting)
{
    for (struct waiting_sample *next; waiting; waiting = next) {
        next = waiting->next;
        free_waiting(waiting);
    }
}

void us_deferrals_free(struct deferrals *deferrals)
{
    for (size_t i = 0; i < deferrals->by_tid.capacity; i++)
        free_list(deferrals->by_tid.slots[i].value);
    free_list(deferrals->finished);
    us_map_free(&deferrals->by_tid);
    us_block_release(deferrals->block);
}
