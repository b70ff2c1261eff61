/* Writing a character as UTF-8. */
#ifndef UNSPOOL_BASE_UTF8_H
#define UNSPOOL_BASE_UTF8_H

#include "base/text.h"

/* The character must be at most U+10FFFF. */
static inline void text_add_utf8(struct text *text, uint32_t character)
{
    static const uint8_t leads[] = {0, 0xc0, 0xe0, 0xf0};
    int more = (character >= 0x80) + (character >= 0x800) + (character >= 0x10000);
    text_add_char(text, (char)(leads[more] | character >> 6 * more));
    while (more--)
        text_add_char(text, (char)(0x80 | (character >> 6 * more & 0x3f)));
}

#endif
