#include "perf/heap_ledger.h"

#include <stdlib.h>

#include "perf/reader.h"

enum {
    MOST_PERIODS = 2048,
    ALL_EVENTS = (1 << HEAP_CHANGES) - 1,
};

struct process_heap {
    struct map blocks; /* From an address to the allocation's index, plus 1. */
};

/* A stretch of time, with its highest level and its last. */
struct period {
    struct heap_level highest, last;
};

struct ledger {
    struct heap_fates *fates;
    uint64_t *totals;
    VEC(uint64_t) weights; /* For each allocation. */
    struct map heaps;      /* By pid. */
    uint64_t level;
    size_t count_at_peak;         /* Of allocations. */
    VEC(size_t) freed_since_peak; /* They count for the peak, unless a higher one comes. */

    struct period periods[MOST_PERIODS + 1];
    size_t period_count;
    unsigned period_bits; /* A period lasts 2 to this power, in nanoseconds. */
    bool is_out_of_memory;
};

/* ---- The level over time, in bounded room ---- */

static void add_period(struct ledger *ledger, struct period next)
{
    struct period *last = &ledger->periods[MAX(ledger->period_count, 1) - 1];
    if (!ledger->period_count || (last->last.time ^ next.last.time) >> ledger->period_bits) {
        ledger->periods[ledger->period_count++] = next;
        return;
    }
    last->highest = next.highest.bytes > last->highest.bytes ? next.highest : last->highest;
    last->last = next.last;
}

static void note_level(struct ledger *ledger, uint64_t time)
{
    if (ledger->period_count)
        time = MAX(time, ledger->periods[ledger->period_count - 1].last.time);
    struct heap_level level = {time, ledger->level};
    add_period(ledger, (struct period){level, level});
    while (ledger->period_count > MOST_PERIODS) {
        size_t count = ledger->period_count;
        ledger->period_bits++;
        ledger->period_count = 0;
        for (size_t i = 0; i < count; i++)
            add_period(ledger, ledger->periods[i]);
    }
}

static void list_levels(struct ledger *ledger, struct heap_history *history)
{
    for (size_t i = 0; i < ledger->period_count; i++) {
        const struct period *period = &ledger->periods[i];
        if (period->highest.bytes != period->last.bytes)
            ledger->is_out_of_memory |= !vec_push(&history->levels, period->highest);
        ledger->is_out_of_memory |= !vec_push(&history->levels, period->last);
    }
}

/* ---- Blocks ---- */

static void take_from_event(struct ledger *ledger, size_t index, enum heap_event event)
{
    ledger->fates->events.items[index] &= (uint8_t) ~(1U << event);
}

/* `entry` is a value of a heap's map, or NULL. What an exit leaves behind still counts as live. */
static void release(struct ledger *ledger, const void *entry, bool is_freed)
{
    size_t index = (uintptr_t)entry - 1;
    if (index >= ledger->weights.count)
        return;
    ledger->level -= ledger->weights.items[index];
    if (is_freed) {
        ledger->totals[HEAP_LIVE_BYTES] -= ledger->weights.items[index];
        take_from_event(ledger, index, HEAP_LIVE_BYTES);
    }
    if (index >= ledger->count_at_peak)
        take_from_event(ledger, index, HEAP_PEAK_BYTES);
    else
        ledger->is_out_of_memory |= !vec_push(&ledger->freed_since_peak, index);
}

static void free_heap(struct process_heap *heap)
{
    if (heap)
        us_map_free(&heap->blocks);
    free(heap);
}

static struct process_heap *heap_of(struct ledger *ledger, int32_t pid)
{
    struct process_heap *heap = us_map_get(&ledger->heaps, (uint32_t)pid);
    if (heap ||
        ((heap = calloc(1, sizeof *heap)) && us_map_put(&ledger->heaps, (uint32_t)pid, heap)))
        return heap;
    free(heap);
    return NULL;
}

static bool take_allocation(struct ledger *ledger, const struct raw_sample *sample)
{
    struct logged_allocation logged = read_logged_allocation(sample->payload);
    struct process_heap *heap = heap_of(ledger, sample->pid);
    if (!heap || !vec_push(&ledger->weights, sample->period) ||
        !vec_push(&ledger->fates->events, ALL_EVENTS))
        return false;
    release(ledger, us_map_get(&heap->blocks, logged.address), true); /* As after a realloc(). */
    ledger->level += sample->period;
    ledger->totals[HEAP_ALLOC_BYTES] += sample->period;
    ledger->totals[HEAP_LIVE_BYTES] += sample->period;
    ledger->totals[HEAP_ALLOC_COUNT] += logged.count;
    if (ledger->level > ledger->totals[HEAP_PEAK_BYTES]) {
        ledger->totals[HEAP_PEAK_BYTES] = ledger->level;
        ledger->count_at_peak = ledger->weights.count;
        while (ledger->freed_since_peak.count)
            take_from_event(ledger,
                            ledger->freed_since_peak.items[--ledger->freed_since_peak.count],
                            HEAP_PEAK_BYTES);
    }
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    return us_map_put(&heap->blocks, logged.address, (void *)(uintptr_t)ledger->weights.count);
}

static void take_change(struct ledger *ledger, const struct raw_sample *sample)
{
    struct cursor payload = cursor_over(sample->payload);
    uint64_t address = cursor_u64(&payload);
    uint32_t change = cursor_u32(&payload);
    struct process_heap *heap = us_map_get(&ledger->heaps, (uint32_t)sample->pid);
    if (!heap || payload.failed)
        return;
    if (change == HEAP_FREED) {
        release(ledger, us_map_remove(&heap->blocks, address), true);
    } else if (change == HEAP_BEGAN || change == HEAP_ENDED) {
        for (size_t i = 0; i < heap->blocks.capacity; i++)
            release(ledger, heap->blocks.slots[i].value, change == HEAP_BEGAN);
        free_heap(us_map_remove(&ledger->heaps, (uint32_t)sample->pid));
    }
}

/* ---- The whole log ---- */

static void read_log(struct ledger *ledger, struct perf_reader *reader)
{
    struct heap_events events = find_heap_events(&reader->input.header.events);
    for (struct perf_item item; !ledger->is_out_of_memory && us_reader_next(reader, &item);) {
        if (reader->pieces.list.count)
            us_pieces_drop(&reader->pieces);
        if (item.kind != ITEM_SAMPLE)
            continue;
        if (item.sample.event == events.of[HEAP_CHANGES])
            take_change(ledger, &item.sample);
        else if (is_logged_allocation(&events, item.sample.event, item.sample.payload))
            ledger->is_out_of_memory |= !take_allocation(ledger, &item.sample);
        else
            continue;
        note_level(ledger, item.sample.time);
    }
    for (size_t i = ledger->count_at_peak; i < ledger->fates->events.count; i++)
        take_from_event(ledger, i, HEAP_PEAK_BYTES);
}

bool us_read_heap_log(const char *name, int descriptor, struct heap_fates *fates,
                      struct heap_history *history, unspool_error *error)
{
    struct ledger *ledger = calloc(1, sizeof *ledger);
    if (!ledger)
        return us_fail_memory(error);
    ledger->fates = fates;
    ledger->totals = history->totals;
    struct perf_reader reader = {0};
    bool is_read = us_input_open(&reader.input, name, descriptor, false, error);
    if (is_read) {
        read_log(ledger, &reader);
        list_levels(ledger, history);
        const unspool_error *failure = &reader.input.failure;
        is_read = failure->status ? us_fail(error, failure->status, "%s", failure->message)
                                  : !ledger->is_out_of_memory || us_fail_memory(error);
    }
    us_reader_close(&reader);
    for (size_t i = 0; i < ledger->heaps.capacity; i++)
        free_heap(ledger->heaps.slots[i].value);
    us_map_free(&ledger->heaps);
    free(ledger->weights.items);
    free(ledger->freed_since_peak.items);
    free(ledger);
    return is_read;
}
