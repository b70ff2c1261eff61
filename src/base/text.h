/*
 * A growing run of text. A zeroed one is empty. If memory runs out, `failed` is set and stays set,
 * so a writer checks once at the end.
 */
#ifndef UNSPOOL_BASE_TEXT_H
#define UNSPOOL_BASE_TEXT_H

#include <stdarg.h>

#include "base/cursor.h"

struct text {
    char *data;
    size_t size, capacity;
    bool failed;
};

bool us_text_grow(struct text *text, size_t extra);

/* Makes room for `extra` bytes at data + size. */
static inline bool text_reserve(struct text *text, size_t extra)
{
    return LIKELY(text->capacity - text->size > extra) || us_text_grow(text, extra);
}

static inline void text_add(struct text *text, const void *data, size_t size)
{
    if (size && text_reserve(text, size)) {
        /* NOLINTNEXTLINE(clang-analyzer-core.NonNullParamChecker): only no bytes have no data. */
        memcpy(text->data + text->size, data, size);
        text->size += size;
    }
}

static inline void text_add_string(struct text *text, const char *string)
{
    text_add(text, string, strlen(string));
}

static inline void text_add_char(struct text *text, char character)
{
    text_add(text, &character, 1);
}

static inline struct bytes text_bytes(const struct text *text)
{
    return (struct bytes){(const uint8_t *)text->data, text->size};
}

/* Numbers, padded on the left to `width`. They are many times as fast as printf. */
void us_text_add_hex(struct text *text, uint64_t value, unsigned width, char pad);
void us_text_add_decimal(struct text *text, uint64_t value, unsigned width, char pad);
void us_text_add_signed(struct text *text, int64_t value, unsigned width);
void us_text_add_spaces(struct text *text, size_t count);

/* Two lower-case digits a byte. */
void us_text_add_hex_bytes(struct text *text, struct bytes bytes);

/* Adds a name or a path with '?' for each byte of a control character. See escape.c. */
void us_text_add_printable(struct text *text, const char *string);

/* The same, and with '?' for each byte that is not part of a UTF-8 character. */
void us_text_add_unicode(struct text *text, struct bytes string);

/* Adds a quoted JSON string that is safe inside a page's <script> too. */
void us_text_add_json(struct text *text, const char *string);

/* Adds little-endian UTF-16 as UTF-8, up to any NUL. Half of a pair becomes U+FFFD. */
void us_text_add_utf16(struct text *text, struct bytes units);

void us_text_add_uleb(struct text *text, uint64_t value);

/* The host is little-endian, as the formats are. */
static inline void text_add_u32(struct text *text, uint32_t value)
{
    text_add(text, &value, sizeof value);
}

static inline void text_add_u64(struct text *text, uint64_t value)
{
    text_add(text, &value, sizeof value);
}

static inline void text_add_zeros(struct text *text, size_t count)
{
    if (text_reserve(text, count)) {
        memset(text->data + text->size, 0, count);
        text->size += count;
    }
}

/* Replaces bytes that were added before. */
static inline void text_patch(struct text *text, size_t offset, const void *data, size_t size)
{
    if (!text->failed)
        memcpy(text->data + offset, data, size);
}

PRINTF_LIKE(2) void us_text_format(struct text *text, const char *format, ...);
void us_text_format_list(struct text *text, const char *format, va_list arguments);

/* The text as a string that lasts until the next change; "" if memory ran out. */
const char *us_text_string(struct text *text);

/* Turns each CR that no LF follows into an LF, so that one search finds every line's end. */
void us_text_unify_line_ends(struct text *text);

void us_text_free(struct text *text);

/* Turns control characters, which could break a line or drive a terminal, into '?'. */
void us_make_printable(char *data, size_t size);

#endif
