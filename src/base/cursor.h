/*
 * The one bounded reader of input bytes.
 *
 * A read past the end gives zero, empties the cursor and sets `failed`, which stays set. So a
 * parser reads a whole structure and checks once, and a loop on cursor_left() always ends.
 */
#ifndef UNSPOOL_BASE_CURSOR_H
#define UNSPOOL_BASE_CURSOR_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "base/compiler.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "hosts and targets are little-endian");

/* Bytes that belong to someone else. */
struct bytes {
    const uint8_t *data;
    size_t size;
};

struct cursor {
    const uint8_t *at;
    size_t left;
    bool failed;
};

static inline bool bytes_equal(struct bytes a, struct bytes b)
{
    /* NOLINTNEXTLINE(clang-analyzer-core.NonNullParamChecker): only empty bytes have no data. */
    return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

static inline struct bytes bytes_of_string(const char *string)
{
    return (struct bytes){(const uint8_t *)string, strlen(string)};
}

static inline struct cursor cursor_over(struct bytes bytes)
{
    return (struct cursor){bytes.data, bytes.size, false};
}

static inline size_t cursor_left(const struct cursor *cursor)
{
    return cursor->left;
}

static inline struct bytes cursor_rest(const struct cursor *cursor)
{
    return (struct bytes){cursor->at, cursor->left};
}

/* How far the cursor has come from the start of `whole`, the bytes that it lies in. */
static inline size_t cursor_offset(const struct cursor *cursor, struct bytes whole)
{
    return (size_t)((uintptr_t)cursor->at - (uintptr_t)whole.data);
}

static inline void cursor_fail(struct cursor *cursor)
{
    cursor->left = 0;
    cursor->failed = true;
}

static inline void cursor_skip(struct cursor *cursor, uint64_t size)
{
    if (UNLIKELY(size > cursor->left)) {
        cursor_fail(cursor);
    } else if (size) {
        cursor->at += size;
        cursor->left -= (size_t)size;
    }
}

static inline struct cursor cursor_at(struct bytes bytes, uint64_t offset)
{
    struct cursor cursor = cursor_over(bytes);
    cursor_skip(&cursor, offset);
    return cursor;
}

/* The next `size` bytes, or none. */
static inline struct bytes cursor_bytes(struct cursor *cursor, uint64_t size)
{
    const uint8_t *start = cursor->at;
    cursor_skip(cursor, size);
    return cursor->failed ? (struct bytes){0} : (struct bytes){start, (size_t)size};
}

/* Copies the next `size` bytes, or else zeros. */
static inline void cursor_copy(struct cursor *cursor, void *out, size_t size)
{
    struct bytes bytes = cursor_bytes(cursor, size);
    if (bytes.size)
        memcpy(out, bytes.data, size);
    else
        memset(out, 0, size);
}

/* The next `count` items of `item_size` bytes, or none. */
static inline struct bytes cursor_array(struct cursor *cursor, uint64_t count, uint64_t item_size)
{
    uint64_t size;
    return cursor_bytes(cursor,
                        __builtin_mul_overflow(count, item_size, &size) ? UINT64_MAX : size);
}

/* A cursor over the next `size` bytes. It has failed if they are not all there. */
static inline struct cursor cursor_take(struct cursor *cursor, uint64_t size)
{
    struct bytes bytes = cursor_bytes(cursor, size);
    return (struct cursor){bytes.data, bytes.size, cursor->failed};
}

/* Part of `bytes`, or nothing if that part is not all there. */
static inline struct bytes bytes_slice(struct bytes bytes, uint64_t offset, uint64_t size)
{
    struct cursor cursor = cursor_at(bytes, offset);
    return cursor_bytes(&cursor, size);
}

/* As much of a range as a file that was cut short still holds. */
static inline struct bytes bytes_surviving(struct bytes bytes, uint64_t offset, uint64_t size)
{
    struct cursor cursor = cursor_at(bytes, offset);
    return cursor_bytes(&cursor, MIN(size, cursor_left(&cursor)));
}

static ALWAYS_INLINE uint64_t cursor_fixed(struct cursor *cursor, size_t size)
{
    uint64_t value = 0;
    if (UNLIKELY(size > cursor->left)) {
        cursor_fail(cursor);
        return 0;
    }
    memcpy(&value, cursor->at, size);
    cursor->at += size;
    cursor->left -= size;
    return value;
}

static inline uint8_t cursor_u8(struct cursor *cursor)
{
    return (uint8_t)cursor_fixed(cursor, 1);
}

static inline uint16_t cursor_u16(struct cursor *cursor)
{
    return (uint16_t)cursor_fixed(cursor, 2);
}

static inline uint32_t cursor_u32(struct cursor *cursor)
{
    return (uint32_t)cursor_fixed(cursor, 4);
}

static inline uint64_t cursor_u64(struct cursor *cursor)
{
    return cursor_fixed(cursor, 8);
}

/* An unsigned integer whose size, 1 to 8 bytes, is known only at run time. */
static inline uint64_t cursor_uint(struct cursor *cursor, size_t size)
{
    if (size == 8)
        return cursor_u64(cursor);
    if (size == 4)
        return cursor_u32(cursor);
    if (size == 0 || size > 8) {
        cursor_fail(cursor);
        return 0;
    }
    return cursor_fixed(cursor, size);
}

/* An item of an array of such integers, or 0 if it is not all there. */
static inline uint64_t bytes_uint_item(struct bytes array, uint64_t index, size_t item_size)
{
    struct cursor cursor = cursor_over(array);
    cursor_array(&cursor, index, item_size);
    return cursor_uint(&cursor, item_size);
}

/* The low `bits` bits of `value`, 1 to 64 of them, as a signed number. */
static inline int64_t sign_extend(uint64_t value, unsigned bits)
{
    unsigned spare = (64 - bits) % 64;
    return (int64_t)(value << spare) >> spare;
}

static ALWAYS_INLINE uint64_t cursor_leb128(struct cursor *cursor, bool is_signed)
{
    uint8_t byte = cursor_u8(cursor);
    uint64_t value = byte & 0x7f;
    unsigned bits = 7;
    while (UNLIKELY(byte & 0x80)) {
        byte = cursor_u8(cursor);
        if (bits < 64) { /* Padding beyond 64 bits is legal. */
            value |= (uint64_t)(byte & 0x7f) << bits;
            bits += 7;
        }
    }
    return is_signed && bits < 64 ? (uint64_t)sign_extend(value, bits) : value;
}

static inline uint64_t cursor_uleb(struct cursor *cursor)
{
    return cursor_leb128(cursor, false);
}

static inline int64_t cursor_sleb(struct cursor *cursor)
{
    return (int64_t)cursor_leb128(cursor, true);
}

/* The bytes before the next `delimiter`, which is skipped too; without one, all that is left. */
static inline struct bytes cursor_until(struct cursor *cursor, uint8_t delimiter)
{
    const uint8_t *found = cursor->left ? memchr(cursor->at, delimiter, cursor->left) : NULL;
    struct bytes bytes = cursor_bytes(cursor, found ? (size_t)(found - cursor->at) : cursor->left);
    cursor_skip(cursor, found ? 1 : 0);
    return bytes;
}

/* A NUL-terminated string, in place. An unterminated one fails and gives "". */
static inline const char *cursor_string(struct cursor *cursor)
{
    size_t left = cursor->left;
    struct bytes string = cursor_until(cursor, 0);
    if (string.size == left) {
        cursor_fail(cursor);
        return "";
    }
    return (const char *)string.data;
}

/* The string at `offset` in a string table, or NULL. */
static inline const char *bytes_string_at(struct bytes table, uint64_t offset)
{
    if (offset < table.size && table.data[table.size - 1] == '\0')
        return (const char *)table.data + offset;
    struct cursor cursor = cursor_at(table, offset);
    const char *string = cursor_string(&cursor);
    return cursor.failed ? NULL : string;
}

#endif
