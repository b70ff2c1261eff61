/* The kernel's buffers of records, as perf_event_open(2) describes them under "MMAP layout". */
#include <errno.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

#include "base/sort.h"
#include "sampler/python/watch.h"
#include "sampler/record_layout.h"

enum {
    LARGEST_RING = 8 << 20,
    SIDE_BAND_RING = 1 << 20,
    UNHURRIED_SIDE_BAND_RING = 256 << 10,
    SMALLEST_RING = 64 << 10,
    MOST_RING_BYTES = 512 << 20,
};

/* ---- Making them ---- */

static bool open_ring(const struct counters *counters, struct ring *ring, unspool_error *error)
{
    struct perf_event_attr attribute = us_dummy_attribute(counters);
    attribute.watermark = true;
    attribute.wakeup_watermark = (uint32_t)(counters->ring_size / 8);
    ring->descriptor = perf_event_open(&attribute, 0, ring->cpu, 0);
    if (ring->descriptor < 0)
        return us_explain_no_events(error);
    void *memory = mmap(NULL, counters->page_size + counters->ring_size, PROT_READ | PROT_WRITE,
                        MAP_SHARED, ring->descriptor, 0);
    if (memory != MAP_FAILED) {
        ring->control = memory;
        return true;
    }
    bool is_over_limit = errno == EPERM;
    close(ring->descriptor);
    return us_fail(error, UNSPOOL_ERROR_LIMIT,
                   "the kernel gives no memory for samples (%zu KB a processor)%s",
                   counters->ring_size >> 10,
                   is_over_limit ? "; raise kernel.perf_event_mlock_kb or 'ulimit -l'" : "");
}

void us_close_rings(struct counters *counters)
{
    for (size_t i = 0; i < counters->rings.count; i++) {
        struct ring *ring = &counters->rings.items[i];
        if (!ring->control)
            continue;
        munmap(ring->control, counters->page_size + counters->ring_size);
        close(ring->descriptor);
        us_map_free(&ring->first_counters);
        *ring = (struct ring){.cpu = ring->cpu};
    }
}

bool us_open_rings(struct counters *counters, size_t wanted_size, unspool_error *error)
{
    counters->page_size = (size_t)sysconf(_SC_PAGESIZE);
    size_t side_band_size = counters->is_unhurried ? UNHURRIED_SIDE_BAND_RING : SIDE_BAND_RING;
    size_t largest = MIN(counters->is_tracking_only ? side_band_size : LARGEST_RING,
                         MOST_RING_BYTES / counters->rings.count);
    counters->ring_size = counters->page_size;
    while (wanted_size ? counters->ring_size < wanted_size : 2 * counters->ring_size <= largest)
        counters->ring_size *= 2;
    for (unspool_error failure = {0};; counters->ring_size /= 2) {
        size_t count = 0;
        while (count < counters->rings.count &&
               open_ring(counters, &counters->rings.items[count], &failure))
            count++;
        if (count == counters->rings.count)
            return true;
        if (failure.status != UNSPOOL_ERROR_LIMIT || wanted_size ||
            counters->ring_size <= SMALLEST_RING)
            return us_fail(error, failure.status, "%s", failure.message);
        us_close_rings(counters);
    }
}

bool us_connect_rings(const struct counters *counters, unspool_error *error)
{
    for (size_t i = 0; i < counters->opened.count; i++) {
        const struct counter *counter = &counters->opened.items[i];
        if (ioctl(counter->descriptor, PERF_EVENT_IOC_SET_OUTPUT,
                  counters->rings.items[counter->ring].descriptor) != 0)
            return us_fail_errno(error, "joining a counter to its buffer");
    }
    return true;
}

/* ---- Draining them ---- */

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

const struct counter *us_counter_of(const struct counters *counters, uint64_t id)
{
    const struct counter *opened = counters->opened.items;
    return &opened[MAX(count_keys_up_to(opened, counters->opened.count, sizeof *opened, id), 1) -
                   1];
}

/* Where the size of a sample's copy of the stack lies in it, or 0 if it has none. */
static size_t find_copy(const struct perf_event_attr *attribute, struct ring_view ring,
                        uint64_t start)
{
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

/* `copy` is where the size of the sample's copy lies. The registers end there. */
static uint64_t sp_before(const struct perf_event_attr *attribute, struct ring_view ring,
                          uint64_t copy)
{
    size_t from_sp_on = (size_t)__builtin_popcountll(attribute->sample_regs_user >> SP_REGISTER);
    return word_at(ring, copy - from_sp_on * sizeof(uint64_t));
}

/* How many of a copy's `used` bytes may hold frames. */
static uint64_t size_of_frames(struct counters *counters, struct ring_view ring, uint64_t sample,
                               uint64_t bytes, uint64_t sp, uint64_t used)
{
    const uint64_t word = sizeof(uint64_t);
    uint64_t thread = word_at(ring, sample + THREAD_IN_SAMPLE);
    bool is_first_thread = thread >> 32 == (uint32_t)thread;
    uint64_t top = is_first_thread ? us_top_of_first_stack(counters, (int32_t)thread) : 0;
    if (top < sp || top - sp + 2 * word > used || (top - sp) % word)
        return used;
    /* The process may have called exec since, so argc and argv must be seen to lie there. */
    uint64_t size = top - sp + 2 * word, argv = bytes + size - word;
    uint64_t argc = word_at(ring, argv - word);
    bool has_arguments = argc < (used - size) / word && word_at(ring, argv) - top < used - size &&
                         !word_at(ring, argv + argc * word);
    return has_arguments ? size : used;
}

/* Leaves out the unused room after the stack's copy, but for a word that shows it was not full. */
static void add_sample(struct counters *counters, const struct perf_event_attr *attribute,
                       struct ring_view ring, uint64_t position, size_t size, struct text *out)
{
    size_t start = out->size, at = find_copy(attribute, ring, position);
    uint64_t room = at && at < size ? word_at(ring, position + at) : 0,
             used = word_at(ring, position + size - sizeof used);
    if (room && used)
        used = size_of_frames(counters, ring, position, position + at + sizeof room,
                              sp_before(attribute, ring, position + at), used);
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

/* Returns the event's attribute, or NULL if the sample is to be left out. */
static const struct perf_event_attr *admit_sample(struct counters *counters, struct ring_view ring,
                                                  uint64_t position, struct text *out)
{
    const struct counter *counter = us_counter_of(counters, word_at(ring, position + ID_IN_SAMPLE));
    counters->tally.first_seen += counter->event == 0;
    if (counters->may_have_duplicates &&
        us_is_duplicate(counters, counter,
                        (int32_t)(word_at(ring, position + THREAD_IN_SAMPLE) >> 32), out))
        return NULL;
    counters->tally.samples += !counters->measures_waits || counter->event != 0;
    counters->tally.first_kept += counter->event == 0;
    return &counters->events.items[counter->event].attribute;
}

/*
 * The kernel takes the counters from a program that gains privileges. That shows as an exit right
 * after the exec, before anything is mapped, and too soon for a visit to another processor.
 */
static void tally_execs(struct tally *tally, struct ring *ring, uint64_t header, uint64_t thread,
                        uint64_t time)
{
    const uint64_t longest_gap = MILLISECOND / 10;
    bool is_exec = (uint32_t)header == RECORD_COMM && (header >> 32 & MISC_COMM_EXEC);
    tally->has_exec |= is_exec;
    tally->privileged_execs += (uint32_t)header == RECORD_EXIT && thread == ring->exec_thread &&
                               time - ring->exec_time < longest_gap;
    ring->exec_thread = is_exec ? thread : 0;
    ring->exec_time = time;
}

static bool admit_side_band(struct counters *counters, struct ring *origin, struct ring_view ring,
                            uint64_t position, size_t size, struct text *out)
{
    uint64_t header = word_at(ring, position), end = position + size;
    uint32_t type = (uint32_t)header;
    if (type != RECORD_MMAP2 && type != RECORD_COMM && type != RECORD_FORK && type != RECORD_EXIT &&
        type != RECORD_SWITCH)
        return true;
    /* All processes outside our pid namespace have pid 0, so their mappings would be mixed up. */
    uint64_t pids = word_at(ring, position + RECORD_HEADER_SIZE);
    if (!(uint32_t)pids)
        return false;
    /* A fork's record comes before its child is followed, so the parent decides. */
    if (counters->tracks_processors &&
        !counters->follows(counters->follower, (uint32_t)(type == RECORD_FORK ? pids >> 32 : pids)))
        return false;
    if (counters->may_have_duplicates) {
        int32_t tid = (int32_t)(word_at(ring, end - THREAD_FROM_END) >> 32);
        if (us_is_duplicate(counters, us_counter_of(counters, word_at(ring, end - ID_FROM_END)),
                            tid, out))
            return false;
        if (type == RECORD_EXIT)
            us_note_exit(counters, tid, out);
    }
    if (type == RECORD_SWITCH)
        return true;
    add_part(ring, position, size, &counters->changes);
    counters->tally.forks += type == RECORD_FORK && !counters->is_delayed;
    tally_execs(&counters->tally, origin, header, word_at(ring, end - THREAD_FROM_END),
                word_at(ring, end - TIME_FROM_END));
    return true;
}

static struct ring_view view_of(const struct counters *counters, const struct ring *ring)
{
    return (struct ring_view){(const uint8_t *)ring->control + counters->page_size,
                              counters->ring_size};
}

/* Returns false if it has no copy of a stack. */
static bool peek(const struct perf_event_attr *attribute, struct ring_view ring, uint64_t position,
                 struct ring_sample *sample)
{
    size_t at = find_copy(attribute, ring, position);
    uint64_t copy = position + at, room = at ? word_at(ring, copy) : 0;
    uint64_t used = room ? word_at(ring, copy + sizeof room + room) : 0;
    if (!used)
        return false;
    uint64_t thread = word_at(ring, position + THREAD_IN_SAMPLE);
    sample->pid = (int32_t)thread;
    sample->tid = (int32_t)(thread >> 32);
    sample->time = word_at(ring, position + TIME_IN_SAMPLE);
    sample->sp = sp_before(attribute, ring, copy);
    sample->is_copy_full = used == room;
    sample->stack_size = (size_t)MIN(used, sizeof sample->stack);
    size_t offset = (size_t)((copy + sizeof room) % ring.size);
    size_t first = MIN(sample->stack_size, ring.size - offset);
    memcpy(sample->stack, ring.data + offset, first);
    memcpy(sample->stack + first, ring.data, sample->stack_size - first);
    return true;
}

bool us_peek_at_sample(const struct counters *counters, const struct ring *ring, uint64_t *position,
                       uint64_t head, struct ring_sample *sample)
{
    struct ring_view view = view_of(counters, ring);
    while (*position < head) {
        uint64_t start = *position, header = word_at(view, start);
        *position += MAX((size_t)(header >> 48), RECORD_HEADER_SIZE);
        if ((uint32_t)header != RECORD_SAMPLE)
            continue;
        uint32_t event = us_counter_of(counters, word_at(view, start + ID_IN_SAMPLE))->event;
        if (peek(&counters->events.items[event].attribute, view, start, sample))
            return true;
    }
    return false;
}

size_t us_drain_ring(struct counters *counters, struct ring *ring, bool drops_samples,
                     struct text *out)
{
    struct perf_event_mmap_page *control = ring->control;
    struct ring_view view = view_of(counters, ring);
    uint64_t head = __atomic_load_n(&control->data_head, __ATOMIC_ACQUIRE),
             position = control->data_tail;
    us_trace_python_samples(counters->python, (uint32_t)(ring - counters->rings.items), head);
    size_t dropped = 0;
    for (size_t size; position < head; position += size) {
        uint64_t header = word_at(view, position);
        size = MAX((size_t)(header >> 48), RECORD_HEADER_SIZE);
        if ((uint32_t)header == RECORD_LOST)
            ring->reported_losses += word_at(view, position + RECORD_HEADER_SIZE + sizeof header);
        if ((uint32_t)header != RECORD_SAMPLE) {
            if (admit_side_band(counters, ring, view, position, size, out))
                add_part(view, position, size, out);
            continue;
        }
        const struct perf_event_attr *attribute = admit_sample(counters, view, position, out);
        dropped += attribute && drops_samples;
        if (!attribute || drops_samples)
            continue;
        /* The poller of waits copies the samples of its clock, and adds their pieces then. */
        if (!attribute->context_switch)
            us_add_python_pieces(counters->python,
                                 (int32_t)(word_at(view, position + THREAD_IN_SAMPLE) >> 32),
                                 word_at(view, position + TIME_IN_SAMPLE), out);
        add_sample(counters, attribute, view, position, size, out);
    }
    __atomic_store_n(&control->data_tail, head, __ATOMIC_RELEASE);
    return dropped;
}
