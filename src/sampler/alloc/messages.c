#include "sampler/alloc/messages.h"

#include <limits.h>
#include <sys/mman.h>

#include "perf/heap_events.h"
#include "perf/labels.h"
#include "profile/sample.h"
#include "sampler/alloc/protocol.h"
#include "sampler/sampler.h"

enum {
    FIRST_HEAP_CONFIG = 0x100, /* Beyond the kernel's own software events. */
};

/* The kernel's ids count up from 1. */
#define FIRST_ID (UINT64_C(0xa110c) << 40)

/* No address space is larger. */
#define LARGEST_SIZE MIN((UINT64_C(1) << 48) - 1, SIZE_MAX)

void us_add_heap_events(const struct heap_translator *translator, struct text *out)
{
    for (enum heap_event kind = HEAP_ALLOC_BYTES; kind < HEAP_EVENT_COUNT; kind++) {
        uint64_t id = FIRST_ID + kind;
        bool is_change = kind == HEAP_CHANGES;
        struct live_event event = {
            .attribute = {.type = PERF_TYPE_SOFTWARE,
                          .size = PERF_ATTR_SIZE_VER5,
                          .config = is_change ? SOFTWARE_EVENT_DUMMY : FIRST_HEAP_CONFIG + kind,
                          .sample_period = translator->interval,
                          .sample_type = SAMPLE_IDENTIFIER | SAMPLE_IP | SAMPLE_TID | SAMPLE_TIME |
                                         SAMPLE_PERIOD | SAMPLE_RAW |
                                         (is_change ? 0U : SAMPLE_CALLCHAIN),
                          .sample_id_all = true,
                          .use_clockid = true,
                          .clockid = translator->clock},
            .ids = {&id, 1, 1},
        };
        exclude_kernel(&event.attribute);
        memcpy(event.name, heap_event_name(kind), strlen(heap_event_name(kind)));
        us_describe_event(&event, 0, out);
    }
}

/* ---- Records ---- */

static void advance(const struct heap_translator *translator, struct heap_owner *owner,
                    uint64_t time)
{
    time = MAX(MIN(time, translator->latest_time), translator->earliest_time);
    owner->last_time = MAX(owner->last_time, time);
}

static size_t begin_sample(enum heap_event kind, const struct heap_owner *owner, int32_t tid,
                           uint64_t pc, uint64_t weight, struct text *out)
{
    size_t start = begin_record(out, RECORD_SAMPLE, MISC_MODE_USER);
    const uint64_t fields[] = {FIRST_ID + kind, pc, (uint32_t)owner->pid | (uint64_t)tid << 32,
                               owner->last_time, weight};
    text_add(out, fields, sizeof fields);
    return start;
}

static void add_change(const struct heap_owner *owner, enum heap_change change, uint64_t address,
                       struct text *out)
{
    size_t start = begin_sample(HEAP_CHANGES, owner, owner->pid, 0, 0, out);
    text_add_u32(out, sizeof address + sizeof(uint32_t));
    text_add_u64(out, address);
    text_add_u32(out, change);
    end_record(out, start);
}

static void end_side_band(const struct heap_owner *owner, int32_t tid, size_t start,
                          struct text *out)
{
    add_pair(out, owner->pid, tid);
    text_add_u64(out, owner->last_time);
    text_add_u64(out, FIRST_ID + HEAP_ALLOC_BYTES);
    end_record(out, start);
}

static void add_name(struct heap_owner *owner, int32_t tid, struct bytes field, bool is_exec,
                     struct text *out)
{
    struct cursor name = cursor_over(field);
    size_t start = begin_record(out, RECORD_COMM, is_exec ? MISC_COMM_EXEC : 0);
    add_pair(out, owner->pid, tid);
    add_padded_string(out, cursor_until(&name, 0));
    end_side_band(owner, tid, start, out);
    out->failed |= !us_map_put(&owner->named_threads, (uint32_t)tid, out);
}

void us_begin_heap(const struct heap_translator *translator, struct heap_owner *owner,
                   uint64_t time, struct bytes name, struct text *out)
{
    advance(translator, owner, time);
    if (translator->adds_side_band)
        add_name(owner, owner->pid, name, true, out);
    add_change(owner, HEAP_BEGAN, 0, out);
}

void us_end_heap(const struct heap_translator *translator, struct heap_owner *owner, uint64_t time,
                 struct text *out)
{
    advance(translator, owner, time);
    add_change(owner, HEAP_ENDED, 0, out);
    for (size_t i = 0; i < owner->named_threads.capacity; i++) {
        if (!owner->named_threads.slots[i].value)
            continue;
        int32_t tid = (int32_t)owner->named_threads.slots[i].key;
        size_t start = begin_record(out, RECORD_EXIT, 0);
        add_pair(out, owner->pid, owner->pid);
        add_pair(out, tid, owner->pid);
        text_add_u64(out, owner->last_time);
        end_side_band(owner, tid, start, out);
    }
}

/* ---- Messages ---- */

static int32_t thread_of(const struct heap_owner *owner, int32_t tid)
{
    return owner->has_own_pids || tid <= 0 ? owner->pid : tid;
}

/* Rounding always the same way would make the sum of many samples wrong. */
static uint64_t round_at_random(double value, uint64_t seed)
{
    uint64_t whole = (uint64_t)value;
    return whole + ((double)(hash_mix(hash_mix(seed)) >> 32) < (value - (double)whole) * 0x1p32);
}

static bool read_frames(struct heap_translator *translator, struct cursor *body, size_t count,
                        struct text *out)
{
    struct cursor addresses = cursor_take(body, count * sizeof(uint64_t));
    struct cursor labels = cursor_take(body, count);
    translator->frames.count = 0;
    out->failed |= !vec_reserve(&translator->frames, MOST_ALLOCATION_FRAMES);
    if (body->failed || count > MOST_ALLOCATION_FRAMES)
        return false;
    while (!out->failed && translator->frames.count < count) {
        uint8_t label = cursor_u8(&labels);
        unspool_frame *frame = &translator->frames.items[translator->frames.count++];
        *frame = (unspool_frame){
            .address = cursor_u64(&addresses),
            .kind = label & FRAME_IS_RETURN ? UNSPOOL_ADDRESS_RETURN : UNSPOOL_ADDRESS_PC,
            .method = label & (FRAME_IS_RETURN - 1),
        };
        if (frame->address >= LOWEST_CONTEXT)
            return false;
    }
    return true;
}

/* Takes what follows the frames of a thread that runs Python. */
static bool add_python_pieces(struct heap_translator *translator, const struct heap_owner *owner,
                              struct cursor body, struct text *out)
{
    const size_t smallest_piece = 3 * sizeof(uint64_t);
    for (size_t i = 0; i < translator->frames.count; i++)
        translator->frames.items[i].sp = cursor_u64(&body);
    while (cursor_left(&body)) {
        struct record piece = cursor_record(&body);
        if (body.failed || piece.type != RECORD_STACK_PIECE || piece.body.size < smallest_piece ||
            piece.body.size % sizeof(uint64_t))
            return false;
        size_t start = out->size;
        add_record(out, &piece);
        text_patch(out, start + RECORD_HEADER_SIZE, &owner->last_time, sizeof owner->last_time);
    }
    return !body.failed;
}

static bool add_allocation(struct heap_translator *translator, const struct heap_owner *owner,
                           struct cursor body, struct text *out)
{
    struct allocation_message message;
    cursor_copy(&body, &message, sizeof message);
    if (body.failed || message.size > LARGEST_SIZE || message.end > LAST_END ||
        !read_frames(translator, &body, message.frame_count, out) ||
        (cursor_left(&body) && !add_python_pieces(translator, owner, body, out)))
        return false;
    const unspool_frame *frames = translator->frames.items;
    size_t count = translator->frames.count;
    double objects = 1 / chance_of_sample(span_of((size_t)message.size), translator->interval);
    uint64_t seed = owner->last_time + ++translator->allocation_count;
    const uint64_t payload[] = {message.address, round_at_random(objects, seed)};

    size_t start = begin_sample(HEAP_ALLOC_BYTES, owner, thread_of(owner, message.tid),
                                count ? frames[0].address : 0,
                                round_at_random(objects * (double)message.size, ~seed), out);
    text_add_u64(out, count + 1);
    text_add_u64(out, CONTEXT_USER);
    for (size_t i = 0; i < count; i++)
        text_add_u64(out, frames[i].address);
    us_add_labelled_payload(out, (struct bytes){(const uint8_t *)payload, sizeof payload},
                            (struct stack_labels){(unspool_end)message.end, .is_unwound = true},
                            frames, count, (struct bytes){0});
    end_record(out, start);
    return true;
}

static bool add_mapping(const struct heap_owner *owner, struct cursor body, struct text *out)
{
    struct mapping_message message;
    cursor_copy(&body, &message, sizeof message);
    struct bytes path = cursor_until(&body, 0);
    if (body.failed || message.end <= message.start || message.build_id_size > LONGEST_BUILD_ID ||
        path.size > 2 * PATH_MAX)
        return false;
    size_t start = begin_record(out, RECORD_MMAP2,
                                MISC_MODE_USER | (message.build_id_size ? MISC_MMAP_BUILD_ID : 0));
    add_pair(out, owner->pid, owner->pid);
    const uint64_t range[] = {message.start, message.end - message.start, message.file_offset};
    text_add(out, range, sizeof range);
    if (message.build_id_size) {
        text_add_u32(out, message.build_id_size);
        text_add(out, message.build_id, sizeof message.build_id);
    } else {
        text_add(out, (uint64_t[]){0, message.inode, 0}, 3 * sizeof(uint64_t));
    }
    add_pair(out, PROT_READ | PROT_EXEC, MAP_PRIVATE);
    add_padded_string(out, path.size ? path : bytes_of_string("//anon"));
    end_side_band(owner, owner->pid, start, out);
    return true;
}

static bool translate(struct heap_translator *translator, struct heap_owner *owner, uint32_t kind,
                      struct cursor body, struct text *out)
{
    if (kind == MESSAGE_ALLOCATION)
        return add_allocation(translator, owner, body, out);
    if (kind == MESSAGE_MAPPING)
        return !translator->adds_side_band || add_mapping(owner, body, out);
    if (kind == MESSAGE_FREE && cursor_left(&body) == sizeof(uint64_t)) {
        add_change(owner, HEAP_FREED, cursor_u64(&body), out);
        return true;
    }
    if (kind != MESSAGE_NAME || cursor_left(&body) != sizeof(struct name_message))
        return false;
    int32_t tid = (int32_t)cursor_u32(&body);
    if (translator->adds_side_band && thread_of(owner, tid) == tid)
        add_name(owner, tid, cursor_rest(&body), false, out);
    return true;
}

bool us_translate_messages(struct heap_translator *translator, struct heap_owner *owner,
                           struct bytes messages, struct text *out)
{
    for (struct cursor rest = cursor_over(messages); cursor_left(&rest);) {
        uint32_t kind = cursor_u32(&rest), size = cursor_u32(&rest);
        advance(translator, owner, cursor_u64(&rest));
        struct cursor body = cursor_take(&rest, size);
        if (rest.failed || !translate(translator, owner, kind, body, out))
            return false;
    }
    return true;
}
