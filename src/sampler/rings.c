/* Taking records from the kernel's buffers, as perf_event_open(2) describes under "MMAP layout". */
#include "sampler/sampler.h"

struct ring_view {
    const uint8_t *data;
    size_t size;
};

static uint64_t word_at(struct ring_view ring, uint64_t position)
{
    struct cursor word = cursor_at((struct bytes){ring.data, ring.size}, position % ring.size);
    return cursor_u64(&word);
}

static void add_part(struct ring_view ring, uint64_t position, size_t size, struct text *out)
{
    size_t offset = (size_t)(position % ring.size), first = MIN(size, ring.size - offset);
    text_add(out, ring.data + offset, first);
    text_add(out, ring.data, size - first);
}

static const struct live_event *event_of(const struct counters *counters, uint64_t id)
{
    /* The kernel hands out ids in order, and each event's counters were opened together. */
    size_t index = counters->events.count - 1;
    while (index && id < counters->events.items[index].ids.items[0])
        index--;
    return &counters->events.items[index];
}

/* Where the size of a sample's copy of the stack lies in it, or 0 if it has none. */
static size_t find_copy(const struct counters *counters, struct ring_view ring, uint64_t start)
{
    const struct perf_event_attr *attribute =
        &event_of(counters, word_at(ring, start + RECORD_HEADER_SIZE))->attribute;
    if (!(attribute->sample_type & SAMPLE_STACK_USER))
        return 0;
    uint64_t fixed = attribute->sample_type & (SAMPLE_IDENTIFIER | SAMPLE_IP | SAMPLE_TID |
                                               SAMPLE_TIME | SAMPLE_CPU | SAMPLE_PERIOD);
    uint64_t at = RECORD_HEADER_SIZE + sizeof(uint64_t) * (uint64_t)__builtin_popcountll(fixed);
    at += sizeof(uint64_t) * (1 + word_at(ring, start + at));
    if (attribute->sample_type & SAMPLE_RAW)
        at += sizeof(uint32_t) + (uint32_t)word_at(ring, start + at);
    at += sizeof(uint64_t) * (1 + (word_at(ring, start + at)
                                       ? (uint64_t)__builtin_popcountll(attribute->sample_regs_user)
                                       : 0));
    return (size_t)at;
}

/* Leaves out the unused room of a stack's copy, but for a word that shows it was not full. */
static void add_sample(const struct counters *counters, struct ring_view ring, uint64_t position,
                       size_t size, struct text *out)
{
    size_t start = out->size, at = find_copy(counters, ring, position);
    uint64_t room = at && at < size ? word_at(ring, position + at) : 0,
             used = word_at(ring, position + size - sizeof used);
    uint64_t kept = (used / sizeof used + 1) * sizeof used;
    if (kept >= room || at + room + 2 * sizeof used != size) {
        add_part(ring, position, size, out);
        return;
    }
    add_part(ring, position, at + sizeof used + (size_t)kept, out);
    text_patch(out, start + at, &kept, sizeof kept);
    text_add_u64(out, used);
    end_record(out, start);
}

size_t us_drain_ring(const struct counters *counters, struct ring *ring, bool drops_samples,
                     struct text *out)
{
    struct perf_event_mmap_page *control = ring->control;
    struct ring_view view = {(const uint8_t *)control + counters->page_size, counters->ring_size};
    uint64_t head = __atomic_load_n(&control->data_head, __ATOMIC_ACQUIRE),
             position = control->data_tail;
    size_t dropped = 0;
    for (size_t size; position < head; position += size) {
        uint64_t header = word_at(view, position);
        size = MAX((size_t)(header >> 48), RECORD_HEADER_SIZE);
        if ((uint32_t)header == RECORD_LOST)
            ring->reported_losses += word_at(view, position + RECORD_HEADER_SIZE + sizeof header);
        if ((uint32_t)header != RECORD_SAMPLE)
            add_part(view, position, size, out);
        else if (drops_samples)
            dropped++;
        else
            add_sample(counters, view, position, size, out);
    }
    __atomic_store_n(&control->data_tail, head, __ATOMIC_RELEASE);
    return dropped;
}
