#include "demangle/microsoft/parser.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

const char *us_ms_format(struct parser *parser, const char *format, ...)
{
    char *start = parser->texts + parser->used;
    size_t room = sizeof parser->texts - parser->used;
    va_list arguments;
    va_start(arguments, format);
    size_t size = (size_t)vsnprintf(start, room, format, arguments);
    va_end(arguments);
    if (size >= room)
        return give_up(parser);
    parser->used += size + 1;
    return start;
}

const char *us_ms_read_number(struct parser *parser)
{
    const char *sign = take(parser, "?") ? "-" : "";
    int digit = take_one_of(parser, "0123456789");
    if (digit >= 0)
        return us_ms_format(parser, "%s%d", sign, digit + 1);
    uint64_t value = 0;
    while ((digit = take_one_of(parser, "ABCDEFGHIJKLMNOP")) >= 0)
        value = value << 4 | (unsigned)digit;
    return take(parser, "@") ? us_ms_format(parser, "%s%" PRIu64, sign, value) : give_up(parser);
}
