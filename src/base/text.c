#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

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

void us_text_add_printable(struct text *text, const char *string)
{
    size_t start = text->size;
    text_add_string(text, string);
    if (text->size > start)
        us_make_printable(text->data + start, text->size - start);
}

void us_text_format(struct text *text, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int size = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    if (size <= 0 || !text_reserve(text, (size_t)size))
        return;
    va_start(arguments, format);
    (void)vsnprintf(text->data + text->size, (size_t)size + 1, format, arguments);
    va_end(arguments);
    text->size += (size_t)size;
}

const char *us_text_string(struct text *text)
{
    if (text->failed || !text->data)
        return "";
    text->data[text->size] = '\0';
    return text->data;
}

void us_text_free(struct text *text)
{
    free(text->data);
    *text = (struct text){0};
}

/* The size of the character at the cursor, or 0 if it is none that RFC 3629 allows. */
static size_t size_of_character(struct cursor cursor)
{
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    uint8_t first = cursor_u8(&cursor);
    size_t size = (size_t)__builtin_clz((uint32_t)(first ^ 0xff) << 24 | 1);
    if (size < 2 || size > 4)
        return size == 0;
    uint32_t code = first & 0x7fU >> size;
    for (size_t i = 1; i < size; i++) {
        uint8_t next = cursor_u8(&cursor);
        if (next >> 6 != 2)
            return 0;
        code = code << 6 | (next & 0x3fU);
    }
    return code >= least[size] && code <= 0x10ffff && code >> 11 != 0xd800 >> 11 ? size : 0;
}

void us_make_printable(char *data, size_t size)
{
    struct bytes whole = {(const uint8_t *)data, size};
    for (size_t i = 0; i < size; i++) {
        uint8_t byte = (uint8_t)data[i];
        if (LIKELY(byte >= ' ' && byte < 0x7f))
            continue;
        /* U+0080 to U+009F are controls too, and so are those bytes outside a character. */
        size_t length = size_of_character(cursor_at(whole, i));
        if (byte < 0xa0 || (byte == 0xc2 && length && (uint8_t)data[i + 1] < 0xa0))
            memset(data + i, '?', MAX(length, 1));
        i += MAX(length, 1) - 1;
    }
}

void us_text_add_unicode(struct text *text, struct bytes string)
{
    size_t start = text->size;
    text_add(text, string.data, string.size);
    if (text->size == start)
        return;
    us_make_printable(text->data + start, string.size);
    for (size_t at = start; at < text->size;) {
        size_t size = size_of_character(cursor_at(text_bytes(text), at));
        if (!size)
            text->data[at] = '?';
        at += MAX(size, 1);
    }
}

void us_text_add_json(struct text *text, const char *string)
{
    text_add_char(text, '"');
    for (; *string; string++) {
        if ((uint8_t)*string < ' ' || *string == '"' || *string == '\\' || *string == '<') {
            text_add_string(text, "\\u");
            us_text_add_hex(text, (uint8_t)*string, 4, '0');
        } else {
            text_add_char(text, *string);
        }
    }
    text_add_char(text, '"');
}

void us_text_add_uleb(struct text *text, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        text_add_char(text, (char)(value | 0x80));
    text_add_char(text, (char)value);
}
