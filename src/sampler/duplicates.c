/*
 * A thread that was born while we attached may have both inherited counters and its own, and then
 * so has all that it starts. For each thread, processor and event, only the records of the first
 * counter to give one are kept.
 */
#include "sampler/sampler.h"

static uint64_t key_of(int32_t tid, uint32_t event)
{
    return (uint64_t)event << 32 | (uint32_t)tid;
}

bool us_is_duplicate(struct counters *counters, const struct counter *counter, int32_t tid,
                     struct text *out)
{
    struct map *first_counters = &counters->rings.items[counter->ring].first_counters;
    const struct counter *first = us_map_get(first_counters, key_of(tid, counter->event));
    if (!first && !us_map_put(first_counters, key_of(tid, counter->event), (void *)counter))
        out->failed = true;
    return first && first != counter;
}

void us_note_exit(struct counters *counters, int32_t tid, struct text *out)
{
    out->failed |= !vec_push(&counters->exited_tids, tid);
}

/* This waits one more round, as other rings may hold records from before an exit. */
void us_forget_exited_threads(struct counters *counters)
{
    int32_t *tids = counters->exited_tids.items;
    size_t count = counters->earlier_exit_count;
    for (size_t ring = 0; ring < counters->rings.count; ring++) {
        struct map *first_counters = &counters->rings.items[ring].first_counters;
        for (size_t i = 0; i < count; i++) {
            us_map_remove(first_counters, key_of(tids[i], TRACKER));
            for (uint32_t event = 0; event < counters->events.count; event++)
                us_map_remove(first_counters, key_of(tids[i], event));
        }
    }
    counters->earlier_exit_count = counters->exited_tids.count -= count;
    if (count)
        memmove(tids, tids + count, counters->exited_tids.count * sizeof *tids);
}
