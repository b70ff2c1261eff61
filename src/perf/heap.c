#include "perf/heap.h"

#include <stdlib.h>

static bool read_history(struct heap_reading *heap, struct bytes feature)
{
    struct cursor cursor = cursor_over(feature);
    cursor_copy(&cursor, heap->history.totals, sizeof heap->history.totals);
    heap->has_history = !cursor.failed;
    for (struct heap_level level = {0}; cursor_left(&cursor) >= sizeof level;) {
        uint64_t time = cursor_u64(&cursor);
        level.time = MAX(level.time, time);
        level.bytes = cursor_u64(&cursor);
        if (!vec_push(&heap->history.levels, level))
            return false;
    }
    return true;
}

void us_add_heap_history(const struct heap_reading *heap, struct text *out)
{
    if (!heap->has_history)
        return;
    text_add(out, heap->history.totals, sizeof heap->history.totals);
    text_add(out, heap->history.levels.items,
             heap->history.levels.count * sizeof *heap->history.levels.items);
}

bool us_heap_open(struct heap_reading *heap, const struct perf_input *input, int descriptor,
                  unspool_error *error)
{
    heap->events = find_heap_events(&input->header.events);
    if (!is_heap_log(heap))
        return read_history(heap, input->header.heap_history) || us_fail_memory(error);
    heap->has_history = input->is_rereadable;
    return !heap->has_history ||
           us_read_heap_log(input->name, descriptor, &heap->fates, &heap->history, error);
}

void us_heap_close(struct heap_reading *heap)
{
    free(heap->history.levels.items);
    free(heap->fates.events.items);
}

/* Returns false if no event is due. */
static bool next_of_allocation(struct heap_reading *heap, struct perf_item *item)
{
    for (enum heap_event kind = HEAP_ALLOC_BYTES; heap->due_events; kind++) {
        bool is_due = heap->due_events >> kind & 1;
        heap->due_events &= ~(1U << kind);
        if (!is_due || !heap->events.of[kind])
            continue;
        item->kind = ITEM_SAMPLE;
        item->sample = heap->allocation;
        item->sample.event = heap->events.of[kind];
        item->sample.payload.size = 0;
        if (kind == HEAP_ALLOC_COUNT)
            item->sample.period = read_logged_allocation(heap->allocation.payload).count;
        return true;
    }
    return false;
}

bool us_heap_next(struct heap_reading *heap, struct perf_reader *reader, struct perf_item *item)
{
    while (!next_of_allocation(heap, item)) {
        if (!us_reader_next(reader, item))
            return false;
        const struct raw_sample *sample = &item->sample;
        if (item->kind != ITEM_SAMPLE || heap->keeps_log)
            return true;
        if (sample->event == heap->events.of[HEAP_CHANGES])
            continue;
        if (!is_logged_allocation(&heap->events, sample->event, sample->payload))
            return true;
        /* A file that is still being written may have grown since the first reading. */
        size_t index = heap->allocation_count++;
        heap->allocation = *sample;
        heap->due_events = index < heap->fates.events.count
                               ? heap->fates.events.items[index]
                               : 1U << HEAP_ALLOC_BYTES | 1U << HEAP_ALLOC_COUNT;
    }
    return true;
}
