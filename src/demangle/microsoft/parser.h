/*
 * The parser of Microsoft's C++ names. Each read function takes one part of the grammar and returns
 * its text, which lasts as long as the parser. After a failure, all of them return at once.
 */
#ifndef UNSPOOL_DEMANGLE_MICROSOFT_PARSER_H
#define UNSPOOL_DEMANGLE_MICROSOFT_PARSER_H

#include <stdbool.h>
#include <string.h>

#include "base/compiler.h"
#include "demangle/schemes.h"

enum {
    ROOM_FOR_TEXTS = 256 << 10,
    MOST_BACK_REFERENCES = 10,
    DEEPEST_PART = 64,
};

struct back_references {
    const char *texts[MOST_BACK_REFERENCES];
    size_t count;
};

/* A digit stands for an earlier name or parameter. Each template's arguments count afresh. */
struct history {
    struct back_references names, parameters;
};

struct parser {
    const char *at;
    struct history history;
    int depth;
    bool failed;
    size_t used;
    char texts[ROOM_FOR_TEXTS];
};

/* printf() into the parser's own storage. */
PRINTF_LIKE(2) const char *us_ms_format(struct parser *parser, const char *format, ...);

const char *us_ms_read_number(struct parser *parser);

/* A class's name with its namespaces. */
const char *us_ms_read_class(struct parser *parser);

const char *us_ms_read_type(struct parser *parser);

/* What follows a symbol's name. Returns a function's result type. */
const char *us_ms_read_kind_and_type(struct parser *parser);

static inline const char *give_up(struct parser *parser)
{
    parser->failed = true;
    parser->at = "";
    return "";
}

static inline bool take(struct parser *parser, const char *prefix)
{
    return skip_prefix(&parser->at, prefix);
}

/* Takes the next character if it is among `characters`, and returns its index there, or -1. */
static inline int take_one_of(struct parser *parser, const char *characters)
{
    const char *found = *parser->at ? strchr(characters, *parser->at) : NULL;
    parser->at += found != NULL;
    return found ? (int)(found - characters) : -1;
}

/* `table` is indexed by whether an underscore comes first, and then by a digit or a capital. */
static inline const char *read_code(struct parser *parser, const char *const table[2][36])
{
    bool is_extended = take(parser, "_");
    int code = take_one_of(parser, "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ");
    return code >= 0 && table[is_extended][code] ? table[is_extended][code] : give_up(parser);
}

/* The text that a back-reference stands for, or NULL if no digit comes next. */
static inline const char *recall(struct parser *parser, const struct back_references *earlier)
{
    int digit = take_one_of(parser, "0123456789");
    if (digit < 0)
        return NULL;
    return (size_t)digit < earlier->count ? earlier->texts[digit] : give_up(parser);
}

static inline const char *join(struct parser *parser, const char *list, const char *item)
{
    return *list ? us_ms_format(parser, "%s,%s", list, item) : item;
}

/* All recursion goes through this function, which bounds its depth. */
static inline const char *nested(struct parser *parser, const char *(*read)(struct parser *))
{
    const char *text = parser->depth++ < DEEPEST_PART ? read(parser) : give_up(parser);
    parser->depth--;
    return text;
}

#endif
