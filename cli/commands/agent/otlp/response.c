#include "response.h"

#include <stdbool.h>

enum {
    RESPONSE_PARTIAL_SUCCESS = 1,
    PARTIAL_SUCCESS_REJECTED = 1,
    PARTIAL_SUCCESS_MESSAGE = 2,
    STATUS_MESSAGE = 2,
    WIRE_VARINT = 0,
    WIRE_BYTES = 2,
};

struct span {
    const uint8_t *data;
    size_t size;
};

/* A varint sets `number`, and a string or a message sets `bytes`. */
struct field {
    uint64_t number;
    struct span bytes;
};

/* Every byte is taken through this. */
static bool take_bytes(struct span *rest, uint64_t size, struct span *taken)
{
    if (size > rest->size)
        return false;
    *taken = (struct span){rest->data, (size_t)size};
    *rest = (struct span){rest->data + size, rest->size - (size_t)size};
    return true;
}

static bool take_varint(struct span *rest, uint64_t *value)
{
    *value = 0;
    struct span byte;
    for (unsigned shift = 0; shift < 64 && take_bytes(rest, 1, &byte); shift += 7) {
        *value |= (uint64_t)(*byte.data & 0x7f) << shift;
        if (*byte.data < 0x80)
            return true;
    }
    return false;
}

/* These messages have no fields of fixed size, so the search ends at one. */
static struct field find_field(struct span message, uint64_t wanted)
{
    for (uint64_t tag, value; take_varint(&message, &tag) && take_varint(&message, &value);) {
        struct field field = {0};
        if ((tag & 7) == WIRE_VARINT)
            field.number = value;
        else if ((tag & 7) != WIRE_BYTES || !take_bytes(&message, value, &field.bytes))
            break;
        if (tag >> 3 == wanted)
            return field;
    }
    return (struct field){0};
}

struct otlp_response parse_otlp_success(const uint8_t *body, size_t size)
{
    struct span partial = find_field((struct span){body, size}, RESPONSE_PARTIAL_SUCCESS).bytes;
    struct span message = find_field(partial, PARTIAL_SUCCESS_MESSAGE).bytes;
    return (struct otlp_response){find_field(partial, PARTIAL_SUCCESS_REJECTED).number,
                                  message.data, message.size};
}

struct otlp_response parse_otlp_failure(const uint8_t *body, size_t size)
{
    struct span message = find_field((struct span){body, size}, STATUS_MESSAGE).bytes;
    return (struct otlp_response){0, message.data, message.size};
}
