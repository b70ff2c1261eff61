/* Text as users save it: lines may end in LF, CRLF or a lone CR, and a mark may come first. */
#ifndef UNSPOOL_CLI_COMMON_LINES_H
#define UNSPOOL_CLI_COMMON_LINES_H

#include <stdbool.h>
#include <string.h>

/* The size of the mark with which some editors begin a file of UTF-8, or 0. */
static inline size_t size_of_byte_order_mark(const char *text)
{
    static const char mark[] = "\xef\xbb\xbf";
    return strncmp(text, mark, strlen(mark)) == 0 ? strlen(mark) : 0;
}

struct line_finder {
    const char *end;
    bool has_carriage_return; /* Most text has none, and memchr() is then faster. */
};

static inline struct line_finder find_lines_in(const char *text, size_t size)
{
    return (struct line_finder){text + size, size && memchr(text, '\r', size)};
}

/* The size of the line at `start` with its ending, or 0 if the text holds no further ending. */
static inline size_t size_of_line(const struct line_finder *finder, const char *start)
{
    if (!finder->has_carriage_return) {
        const char *last = memchr(start, '\n', (size_t)(finder->end - start));
        return last ? (size_t)(last + 1 - start) : 0;
    }
    for (const char *at = start; at < finder->end; at++) {
        if (*at == '\n' || (*at == '\r' && (at + 1 == finder->end || at[1] != '\n')))
            return (size_t)(at + 1 - start);
    }
    return 0;
}

#endif
