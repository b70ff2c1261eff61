/* Writing Protocol Buffers. A message's length comes first, so each depth needs its own buffer. */
#ifndef UNSPOOL_EXPORT_PROTOBUF_H
#define UNSPOOL_EXPORT_PROTOBUF_H

#include "base/text.h"

enum {
    WIRE_VARINT = 0,
    WIRE_FIXED64 = 1,
    WIRE_BYTES = 2,
};

static inline void proto_add_tag(struct text *out, uint64_t field, unsigned wire_type)
{
    us_text_add_uleb(out, field << 3 | wire_type);
}

/* A zero is left out, as it is the default. */
static inline void proto_add_number(struct text *out, uint64_t field, uint64_t value)
{
    if (value) {
        proto_add_tag(out, field, WIRE_VARINT);
        us_text_add_uleb(out, value);
    }
}

/* Adds the values as fields 1, 2 and so on. */
static inline void proto_add_numbers(struct text *out, const uint64_t *values, size_t count)
{
    for (size_t i = 0; i < count; i++)
        proto_add_number(out, i + 1, values[i]);
}

#define PROTO_ADD_NUMBERS(out, ...) \
    proto_add_numbers(out, (uint64_t[]){__VA_ARGS__}, COUNT_OF(((uint64_t[]){__VA_ARGS__})))

static inline void proto_add_bytes(struct text *out, uint64_t field, struct bytes bytes)
{
    proto_add_tag(out, field, WIRE_BYTES);
    us_text_add_uleb(out, bytes.size);
    text_add(out, bytes.data, bytes.size);
}

/* Adds a message or a packed list as a field, and empties its buffer. */
static inline void proto_add_message(struct text *out, uint64_t field, struct text *message)
{
    proto_add_bytes(out, field, text_bytes(message));
    out->failed |= message->failed;
    message->size = 0;
}

#endif
