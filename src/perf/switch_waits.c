#include "perf/switch_waits.h"

#include <stdlib.h>

#include "base/text.h"

/* The sample's bytes are copied, as a long wait would keep a whole block in memory. */
struct open_wait {
    struct raw_sample sample;
    struct text bytes;
    bool was_preempted, has_left;
};

enum {
    PART_COUNT = 6,
};

/* In the order of a record, in which the stack follows the registers. */
static struct bytes *part_of(struct raw_sample *sample, size_t index)
{
    struct bytes *const parts[PART_COUNT] = {&sample->chain,    &sample->payload,   &sample->labels,
                                             &sample->branches, &sample->registers, &sample->stack};
    return parts[index];
}

static void free_wait(struct open_wait *wait)
{
    if (wait)
        us_text_free(&wait->bytes);
    free(wait);
}

void us_begin_switch_wait(struct switch_waits *waits, const struct raw_sample *sample)
{
    free_wait(us_map_remove(&waits->by_tid, (uint32_t)sample->tid));
    struct open_wait *wait = calloc(1, sizeof *wait);
    if (wait) {
        wait->sample = *sample;
        for (size_t i = 0; i < PART_COUNT; i++)
            text_add(&wait->bytes, part_of(&wait->sample, i)->data,
                     part_of(&wait->sample, i)->size);
    }
    if (!wait || wait->bytes.failed || !us_map_put(&waits->by_tid, (uint32_t)sample->tid, wait)) {
        waits->is_out_of_memory = true;
        free_wait(wait);
    }
}

static bool end_wait(struct switch_waits *waits, struct block_pool *pool,
                     const struct open_wait *wait, uint64_t time, struct ended_wait *ended)
{
    uint8_t *copy = us_block_append(pool, &waits->block, wait->bytes.size);
    waits->is_out_of_memory |= !copy;
    if (!copy)
        return false;
    if (wait->bytes.size)
        memcpy(copy, wait->bytes.data, wait->bytes.size);
    *ended = (struct ended_wait){wait->sample, wait->was_preempted ? UNSPOOL_THREAD_RUNNABLE
                                                                   : UNSPOOL_THREAD_BLOCKED};
    struct raw_sample *sample = &ended->sample;
    for (size_t i = 0; i < PART_COUNT; copy += part_of(sample, i++)->size)
        part_of(sample, i)->data = copy;
    sample->block = waits->block;
    /* With a period above 1, the sample stands for that many switches. */
    sample->period = (time - MIN(time, sample->time)) * MAX(sample->period, 1);
    sample->time = time;
    return true;
}

bool us_take_switch(struct switch_waits *waits, struct block_pool *pool, int32_t tid, uint16_t misc,
                    uint64_t time, struct ended_wait *ended)
{
    struct open_wait *wait = us_map_get(&waits->by_tid, (uint32_t)tid);
    if (!wait)
        return false;
    bool is_out = misc & MISC_SWITCH_OUT,
         has_ended = !is_out && end_wait(waits, pool, wait, time, ended);
    /* A second departure means that the return in between was lost, and with it the wait's end. */
    if (!is_out || wait->has_left)
        free_wait(us_map_remove(&waits->by_tid, (uint32_t)tid));
    else
        *wait = (struct open_wait){wait->sample, wait->bytes, misc & MISC_SWITCH_PREEMPTED, true};
    return has_ended;
}

bool us_end_open_wait(struct switch_waits *waits, struct block_pool *pool, uint64_t time,
                      struct ended_wait *ended)
{
    while (waits->next_open < waits->by_tid.capacity) {
        const struct open_wait *wait = waits->by_tid.slots[waits->next_open++].value;
        if (wait)
            return end_wait(waits, pool, wait, time, ended);
    }
    return false;
}

void us_switch_waits_free(struct switch_waits *waits)
{
    for (size_t i = 0; i < waits->by_tid.capacity; i++)
        free_wait(waits->by_tid.slots[i].value);
    us_map_free(&waits->by_tid);
    us_block_release(waits->block);
}
