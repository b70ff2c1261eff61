/* Reading lines of text through the cursor. Any blanks part words, a carriage return included. */
#ifndef UNSPOOL_BASE_WORDS_H
#define UNSPOOL_BASE_WORDS_H

#include "base/cursor.h"

static inline void cursor_skip_blanks(struct cursor *cursor)
{
    while (cursor_left(cursor) && *cursor->at <= ' ')
        cursor_skip(cursor, 1);
}

/* The next word, or nothing at the end. */
static inline struct bytes cursor_word(struct cursor *cursor)
{
    cursor_skip_blanks(cursor);
    size_t size = 0;
    while (size < cursor_left(cursor) && cursor->at[size] > ' ')
        size++;
    return cursor_bytes(cursor, size);
}

/* The next word as a hexadecimal number, with or without "0x". Any other word fails. */
static inline uint64_t cursor_hex(struct cursor *cursor)
{
    struct cursor digits = cursor_over(cursor_word(cursor));
    if (cursor_left(&digits) > 2 && digits.at[0] == '0' && (digits.at[1] | ' ') == 'x')
        cursor_skip(&digits, 2);
    bool is_number = cursor_left(&digits) && cursor_left(&digits) <= 16;
    uint64_t value = 0;
    while (cursor_left(&digits)) {
        unsigned digit = cursor_u8(&digits);
        is_number &= (digit - '0' < 10) | ((digit | ' ') - 'a' < 6);
        value = value << 4 | ((digit & 15) + 9 * (digit >> 6));
    }
    if (!is_number)
        cursor_fail(cursor);
    return value;
}

#endif
