/* Printing numbers where printf() would take most of a command's time. */
#ifndef UNSPOOL_CLI_COMMON_NUMBERS_H
#define UNSPOOL_CLI_COMMON_NUMBERS_H

#include <stdint.h>
#include <stdio.h>
#include <string.h>

/* In base 10 or 16, after a prefix of up to 40 bytes. It does not lock the stream. */
static inline void write_number(FILE *stream, const char *prefix, uint64_t value, unsigned base,
                                int least_digits)
{
    char text[64], *first = text + sizeof text;
    for (; value || least_digits > 0; least_digits--) {
        *--first = "0123456789abcdef"[base == 16 ? value % 16 : value % 10];
        value = base == 16 ? value / 16 : value / 10;
    }
    for (size_t left = strlen(prefix); left;)
        *--first = prefix[--left];
    fwrite_unlocked(first, 1, (size_t)(text + sizeof text - first), stream);
}

#endif
