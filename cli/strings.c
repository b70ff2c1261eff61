/* Users' text on stdout. It can neither break a line nor drive a terminal. */
#include <string.h>

#include "cli.h"

/* How many of the first bytes are ASCII that is safe to print, give or take the last few. */
static size_t span_of_safe_words(const char *text, size_t size)
{
    const uint64_t ones = 0x0101010101010101;
    size_t done = 0;
    for (uint64_t word; done + sizeof word <= size; done += sizeof word) {
        memcpy(&word, text + done, sizeof word);
        if (((word - ones * ' ') | (word + ones) | word) & ones * 0x80)
            break;
    }
    return done;
}

static bool is_control(const unsigned char *character)
{
    return character[0] < ' ' || character[0] == 0x7f ||
           (character[0] == 0xc2 && (character[1] & 0xe0) == 0x80);
}

/* The size of the UTF-8 character that begins here, or 0 if none does (RFC 3629, section 4). */
static size_t size_of_character(const unsigned char *at)
{
    size_t size = *at < 0x80                 ? 1
                  : *at < 0xc2 || *at > 0xf4 ? 0
                  : *at < 0xe0               ? 2
                  : *at < 0xf0               ? 3
                                             : 4;
    unsigned least = *at == 0xe0 ? 0xa0 : *at == 0xf0 ? 0x90 : 0x80;
    unsigned most = *at == 0xed ? 0x9f : *at == 0xf4 ? 0x8f : 0xbf;
    for (size_t i = 1; i < size; i++, least = 0x80, most = 0xbf) {
        if (at[i] < least || at[i] > most)
            return 0;
    }
    return size;
}

/* Alone, the bytes from 0x80 to 0x9f are controls too. */
static void write_text(FILE *stream, const char *text, bool must_be_utf8)
{
    const unsigned char *start = (const unsigned char *)text;
    const unsigned char *at = start + span_of_safe_words(text, strlen(text));
    while (*at) {
        size_t size = size_of_character(at);
        if (size ? is_control(at) : must_be_utf8 || *at < 0xa0) {
            fwrite_unlocked(start, 1, (size_t)(at - start), stream);
            putc_unlocked('?', stream);
            start = at + (size ? size : 1);
        }
        at += size ? size : 1;
    }
    fwrite_unlocked(start, 1, (size_t)(at - start), stream);
}

void print_plain_text(const char *text)
{
    write_text(stdout, text, false);
}

void write_utf8_text(FILE *stream, const char *text)
{
    write_text(stream, text, true);
}

void print_json_string(const char *text)
{
    fputs_unlocked(text ? "\"" : "null", stdout);
    if (!text)
        return;
    for (const unsigned char *at = (const unsigned char *)text; *at;) {
        size_t size = size_of_character(at);
        if (!size || is_control(at) || *at == '"' || *at == '\\')
            printf("\\u%04x", size ? at[size - 1] : 0xfffd);
        else
            fwrite_unlocked(at, 1, size, stdout);
        at += size ? size : 1;
    }
    putchar_unlocked('"');
}

const char *without_folders(const char *path)
{
    for (const char *end; (end = strpbrk(path, "/\\"));)
        path = end + 1;
    return path;
}
