#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/utf8.h"
#include "base/vec.h"

bool us_text_grow(struct text *text, size_t extra)
{
    /* One byte more, so that there is always room for a NUL. */
    if (extra == SIZE_MAX || !us_vec_grow(&text->data, &text->capacity, text->size, extra + 1, 1))
        text->failed = true;
    return !text->failed;
}

static ALWAYS_INLINE void add_number(struct text *text, uint64_t value, unsigned base,
                                     bool negative, unsigned width, char pad)
{
    char digits[24];
    size_t first = sizeof digits;
    do {
        digits[--first] = "0123456789abcdef"[value % base];
        value /= base;
    } while (value);
    if (negative)
        digits[--first] = '-';
    while (first && sizeof digits - first < width)
        digits[--first] = pad;
    text_add(text, digits + first, sizeof digits - first);
}

void us_text_add_hex(struct text *text, uint64_t value, unsigned width, char pad)
{
    add_number(text, value, 16, false, width, pad);
}

void us_text_add_decimal(struct text *text, uint64_t value, unsigned width, char pad)
{
    add_number(text, value, 10, false, width, pad);
}

void us_text_add_signed(struct text *text, int64_t value, unsigned width)
{
    add_number(text, value < 0 ? -(uint64_t)value : (uint64_t)value, 10, value < 0, width, ' ');
}

void us_text_add_spaces(struct text *text, size_t count)
{
    if (count && text_reserve(text, count)) {
        memset(text->data + text->size, ' ', count);
        text->size += count;
    }
}

void us_text_add_hex_bytes(struct text *text, struct bytes bytes)
{
    for (size_t i = 0; i < bytes.size; i++)
        us_text_add_hex(text, bytes.data[i], 2, '0');
}

void us_text_format_list(struct text *text, const char *format, va_list arguments)
{
    va_list measured;
    va_copy(measured, arguments);
    int size = vsnprintf(NULL, 0, format, measured);
    va_end(measured);
    if (size <= 0 || !text_reserve(text, (size_t)size))
        return;
    (void)vsnprintf(text->data + text->size, (size_t)size + 1, format, arguments);
    text->size += (size_t)size;
}

void us_text_format(struct text *text, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    us_text_format_list(text, format, arguments);
    va_end(arguments);
}

const char *us_text_string(struct text *text)
{
    if (text->failed || !text->data)
        return "";
    text->data[text->size] = '\0';
    return text->data;
}

void us_text_unify_line_ends(struct text *text)
{
    for (struct cursor rest = cursor_over(text_bytes(text)); cursor_left(&rest);) {
        size_t at = text->size - cursor_left(&rest);
        at += cursor_until(&rest, '\r').size;
        if (at < text->size && (!cursor_left(&rest) || *rest.at != '\n'))
            text->data[at] = '\n';
    }
}

void us_text_free(struct text *text)
{
    free(text->data);
    *text = (struct text){0};
}

void us_text_add_utf16(struct text *text, struct bytes units)
{
    struct cursor rest = cursor_over(units);
    for (uint32_t unit; (unit = cursor_u16(&rest));) {
        struct cursor ahead = rest;
        uint32_t next = cursor_u16(&ahead);
        if (unit >> 10 == 0x36 && next >> 10 == 0x37) {
            unit = 0x10000 + ((unit & 0x3ff) << 10 | (next & 0x3ff));
            rest = ahead;
        }
        text_add_utf8(text, unit >> 11 == 0x1b ? 0xfffd : unit);
    }
}

void us_text_add_uleb(struct text *text, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        text_add_char(text, (char)(value | 0x80));
    text_add_char(text, (char)value);
}
