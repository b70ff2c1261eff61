#include "perf/labels.h"

#include "profile/sample.h"

enum {
    MAGIC = 0x50534e55, /* "UNSP" */
    VERSION = 1,
    TRAILER_SIZE = 8,
    STACK_IS_UNWOUND = 1 << 0,
    STACK_COPY_WAS_FULL = 1 << 1,
    FRAME_IS_RETURN = 1 << 7,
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
                                 flags & STACK_IS_UNWOUND, flags & STACK_COPY_WAS_FULL};
}

void us_read_frame_labels(struct cursor *labels, unspool_frame *frame)
{
    uint8_t label = cursor_u8(labels);
    frame->kind = label & FRAME_IS_RETURN ? UNSPOOL_ADDRESS_RETURN : UNSPOOL_ADDRESS_PC;
    frame->method = label & (FRAME_IS_RETURN - 1);
    frame->sp += cursor_uleb(labels);
}

size_t us_size_of_frame_labels(const unspool_frame *frame, uint64_t sp_before)
{
    size_t size = 2;
    for (uint64_t distance = frame->sp - sp_before; distance >>= 7;)
        size++;
    return size;
}

void us_add_labelled_payload(struct text *out, struct bytes payload, struct stack_labels stack,
                             const unspool_frame *frames, size_t count)
{
    size_t start = out->size;
    text_add_u32(out, 0);
    text_add(out, payload.data, payload.size);
    text_add_char(out, (char)stack.end);
    text_add_char(out, (char)((stack.is_unwound ? STACK_IS_UNWOUND : 0) |
                              (stack.was_copy_full ? STACK_COPY_WAS_FULL : 0)));
    for (size_t i = 0; i < count; i++) {
        text_add_char(out,
                      (char)(frames[i].method |
                             (frames[i].kind == UNSPOOL_ADDRESS_RETURN ? FRAME_IS_RETURN : 0)));
        us_text_add_uleb(out, frames[i].sp - (i ? frames[i - 1].sp : 0));
    }
    text_add_zeros(out, (start - out->size) % sizeof(uint64_t));
    text_add_u32(out, (uint32_t)payload.size | VERSION << 16);
    text_add_u32(out, MAGIC);
    text_patch(out, start, &(uint32_t){(uint32_t)(out->size - start - sizeof(uint32_t))},
               sizeof(uint32_t));
}
