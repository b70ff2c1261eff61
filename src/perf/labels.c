#include "perf/labels.h"

#include "locate/fingerprint.h"
#include "perf/continuation.h"
#include "profile/sample.h"

enum {
    MAGIC = 0x50534e55, /* "UNSP" */
    VERSION = 1,
    TRAILER_SIZE = 8,
    STACK_IS_UNWOUND = 1 << 0,
    STACK_COPY_WAS_FULL = 1 << 1,
    STACK_IS_CONTINUED = 1 << 2,
    CONTINUATION_IS_IN_NOTES = 1 << 3,
};

/* The file holds these numbers. */
_Static_assert(UNSPOOL_METHOD_AFTER_SKID == 14 && UNSPOOL_END_SKID == 10,
               "enums may only grow at the end");

struct bytes us_split_off_labels(struct bytes raw, struct bytes *labels)
{
    struct cursor trailer = cursor_at(raw, (uint64_t)raw.size - TRAILER_SIZE);
    uint16_t payload_size = cursor_u16(&trailer), version = cursor_u16(&trailer);
    if (cursor_u32(&trailer) != MAGIC || payload_size > raw.size - TRAILER_SIZE)
        return raw;
    if (version == VERSION)
        *labels = bytes_slice(raw, payload_size, raw.size - TRAILER_SIZE - payload_size);
    return bytes_slice(raw, 0, payload_size);
}

struct stack_labels us_read_stack_labels(struct cursor *labels)
{
    uint8_t end = cursor_u8(labels), flags = cursor_u8(labels);
    return (struct stack_labels){end <= LAST_END ? (unspool_end)end : UNSPOOL_END_NONE,
                                 flags & STACK_IS_UNWOUND, flags & STACK_COPY_WAS_FULL,
                                 flags & STACK_IS_CONTINUED, flags & CONTINUATION_IS_IN_NOTES};
}

void us_read_frame_labels(struct cursor *labels, unspool_frame *frame)
{
    uint8_t label = cursor_u8(labels);
    frame->kind = label & FRAME_IS_RETURN ? UNSPOOL_ADDRESS_RETURN : UNSPOOL_ADDRESS_PC;
    frame->method = label & (FRAME_IS_RETURN - 1);
    frame->sp += cursor_uleb(labels);
}

/* Leaves the cursor where the continuation begins, and gives its size. */
static uint64_t skip_to_continuation(struct cursor *labels, size_t frame_count, uint64_t *hash)
{
    us_read_stack_labels(labels);
    for (unspool_frame frame = {0}; frame_count--;)
        us_read_frame_labels(labels, &frame);
    *hash = cursor_u64(labels);
    return cursor_uleb(labels);
}

void us_add_labels_with_continuation(struct text *out, struct bytes labels, size_t frame_count,
                                     struct bytes gathered)
{
    struct cursor rest = cursor_over(labels);
    skip_to_continuation(&rest, frame_count, &(uint64_t){0});
    text_add(out, labels.data, labels.size - cursor_left(&rest));
    text_add(out, gathered.data, gathered.size);
}

size_t us_find_continuation(struct bytes labels, size_t frame_count, struct bytes *continuation)
{
    struct cursor rest = cursor_over(labels);
    uint64_t hash, size = skip_to_continuation(&rest, frame_count, &hash);
    *continuation = cursor_bytes(&rest, size);
    return us_hash_all_words(*continuation) == hash
               ? us_count_continued_frames(*continuation, frame_count * MOST_CONTINUED_PER_FRAME)
               : 0;
}

size_t us_size_of_frame_labels(const unspool_frame *frame, uint64_t sp_before)
{
    size_t size = 2;
    for (uint64_t distance = frame->sp - sp_before; distance >>= 7;)
        size++;
    return size;
}

void us_add_labelled_payload(struct text *out, struct bytes payload, struct stack_labels stack,
                             const unspool_frame *frames, size_t count, struct bytes continuation)
{
    size_t start = out->size;
    text_add_u32(out, 0);
    text_add(out, payload.data, payload.size);
    text_add_char(out, (char)stack.end);
    text_add_char(out, (char)((stack.is_unwound ? STACK_IS_UNWOUND : 0) |
                              (stack.was_copy_full ? STACK_COPY_WAS_FULL : 0) |
                              (stack.is_continued ? STACK_IS_CONTINUED : 0) |
                              (stack.is_continuation_in_notes ? CONTINUATION_IS_IN_NOTES : 0)));
    for (size_t i = 0; i < count; i++) {
        text_add_char(out, (char)label_of_frame(&frames[i]));
        us_text_add_uleb(out, frames[i].sp - (i ? frames[i - 1].sp : 0));
    }
    if (stack.is_continued) {
        text_add_u64(out, us_hash_all_words(continuation));
        us_text_add_uleb(out, continuation.size);
        text_add(out, continuation.data, stack.is_continuation_in_notes ? 0 : continuation.size);
    }
    text_add_zeros(out, (start - out->size) % sizeof(uint64_t));
    text_add_u32(out, (uint32_t)payload.size | VERSION << 16);
    text_add_u32(out, MAGIC);
    text_patch(out, start, &(uint32_t){(uint32_t)(out->size - start - sizeof(uint32_t))},
               sizeof(uint32_t));
}
