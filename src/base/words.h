/* Reading lines of text through the cursor. Any byte up to a space separates words. */
#ifndef UNSPOOL_BASE_WORDS_H
#define UNSPOOL_BASE_WORDS_H

#include "base/cursor.h"

static inline bool bytes_begin_with(struct bytes bytes, const char *prefix)
{
    return bytes_equal(bytes_slice(bytes, 0, strlen(prefix)), bytes_of_string(prefix));
}

static inline bool string_begins_with(const char *string, const char *prefix)
{
    return strncmp(string, prefix, strlen(prefix)) == 0;
}

/* Skips UTF-8's byte order mark, which editors on Windows put first. */
static inline void cursor_skip_byte_order_mark(struct cursor *cursor)
{
    if (bytes_begin_with(cursor_rest(cursor), "\xef\xbb\xbf"))
        cursor_skip(cursor, 3);
}

static inline void cursor_skip_blanks(struct cursor *cursor)
{
    while (cursor_left(cursor) && *cursor->at <= ' ')
        cursor_skip(cursor, 1);
}

/* The next word, or nothing at the end. */
static ALWAYS_INLINE struct bytes cursor_word(struct cursor *cursor)
{
    cursor_skip_blanks(cursor);
    /* Eight bytes at a time: a byte up to a space borrows when 0x21 is taken from it. */
    const uint64_t ones = 0x0101010101010101;
    struct cursor ahead = *cursor;
    size_t size = 0;
    for (uint64_t blanks = 0; !blanks;) {
        size_t left = cursor_left(&ahead);
        uint64_t bytes = left >= 8 ? cursor_u64(&ahead) : cursor_uint(&ahead, left);
        blanks = (bytes - ones * 0x21) & ~bytes & ones * 0x80;
        size += blanks ? (size_t)__builtin_ctzll(blanks) / 8 : 8;
    }
    return cursor_bytes(cursor, size);
}

/* The decimal digits that come next, as a number that wraps. The byte after them is skipped too. */
static inline uint64_t cursor_decimal(struct cursor *cursor)
{
    uint64_t number = 0;
    for (unsigned digit; cursor_left(cursor) && (digit = cursor_u8(cursor) - (unsigned)'0') < 10;)
        number = number * 10 + digit;
    return number;
}

/* Eight hexadecimal digits at once, the first in the lowest byte. Clears `is_number` for others. */
static inline uint64_t value_of_digits(uint64_t digits, bool *is_number)
{
    const uint64_t ones = 0x0101010101010101, tops = ones * 0x80, lower = digits | ones * ' ';
    uint64_t decimal = (digits + ones * (0x80 - '0')) & ~(digits + ones * (0x7f - '9')) & tops;
    uint64_t letters = (lower + ones * (0x80 - 'a')) & ~(lower + ones * (0x7f - 'f')) & tops;
    *is_number &= (decimal | letters) == tops && !(digits & tops);
    uint64_t value = __builtin_bswap64((digits & ones * 15) + (letters >> 7) * 9);
    value = (value | value >> 4) & 0x00ff00ff00ff00ff;
    value = (value | value >> 8) & 0x0000ffff0000ffff;
    return (uint32_t)(value | value >> 16);
}

/* The next word as a hexadecimal number, with or without "0x". Any other word fails. */
static inline uint64_t cursor_hex(struct cursor *cursor)
{
    struct bytes word = cursor_word(cursor);
    if (!word.data) {
        cursor_fail(cursor);
        return 0;
    }
    if (word.size > 2 && word.data[0] == '0' && (word.data[1] | ' ') == 'x')
        word = (struct bytes){word.data + 2, word.size - 2};
    uint8_t padded[16];
    bool is_number = word.size && word.size <= sizeof padded;
    if (is_number && word.size < sizeof padded) {
        memset(padded, '0', sizeof padded);
        memcpy(padded + sizeof padded - word.size, word.data, word.size);
        word = (struct bytes){padded, sizeof padded};
    }
    struct cursor digits = cursor_over(word);
    uint64_t high = value_of_digits(cursor_u64(&digits), &is_number);
    uint64_t low = value_of_digits(cursor_u64(&digits), &is_number);
    if (!is_number)
        cursor_fail(cursor);
    return high << 32 | low;
}

#endif
