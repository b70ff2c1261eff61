/*
 * Microsoft's C++ names, which libiberty does not know. They become what a PDB calls its functions:
 * the qualified name, with no parameters. Names with rarer parts, such as function types, stay raw.
 */
#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "cli.h"

enum {
    ROOM_FOR_PIECES = 256 << 10,
    MOST_REMEMBERED = 10,
    DEEPEST_TYPE = 64,
};

/* A digit stands for an earlier name. Each list of template arguments counts afresh. */
struct memory {
    const char *names[MOST_REMEMBERED];
    size_t count;
};

struct parser {
    const char *at;
    struct memory memory;
    int depth;
    bool failed;
    size_t used;
    char pieces[ROOM_FOR_PIECES];
};

/* By their codes: a digit or a capital, after no underscore or after one. */
static const char *const operators[2][36] = {
    {NULL, NULL, " new", " delete", "=", ">>", "<<", "!",   "==", "!=", "[]", NULL,
     "->", "*",  "++",   "--",      "-", "+",  "&",  "->*", "/",  "%",  "<",  "<=",
     ">",  ">=", ",",    "()",      "~", "^",  "|",  "&&",  "||", "*=", "+=", "-="},
    {"/=", "%=", ">>=", "<<=", "&=", "|=", "^=", [13] = "`vbase destructor'",
     "`vector deleting destructor'", "`default constructor closure'",
     "`scalar deleting destructor'", "`vector constructor iterator'",
     "`vector destructor iterator'", [30] = " new[]", " delete[]"},
};

static const char *const basic_types[2][36] = {
    {[12] = "signed char",
     "char",
     "unsigned char",
     "short",
     "unsigned short",
     "int",
     "unsigned int",
     "long",
     "unsigned long",
     NULL,
     "float",
     "double",
     "long double",
     [33] = "void"},
    {[19] = "__int64",
     "unsigned __int64",
     [23] = "bool",
     [26] = "char8_t",
     NULL,
     "char16_t",
     NULL,
     "char32_t",
     NULL,
     "wchar_t"},
};

static const char *give_up(struct parser *parser)
{
    parser->failed = true;
    parser->at = "";
    return "";
}

__attribute__((format(printf, 2, 3))) static const char *piece(struct parser *parser,
                                                               const char *format, ...)
{
    char *start = parser->pieces + parser->used;
    size_t room = sizeof parser->pieces - parser->used;
    va_list arguments;
    va_start(arguments, format);
    size_t size = (size_t)vsnprintf(start, room, format, arguments);
    va_end(arguments);
    if (size >= room)
        return give_up(parser);
    parser->used += size + 1;
    return start;
}

static bool take(struct parser *parser, const char *prefix)
{
    bool is_there = strncmp(parser->at, prefix, strlen(prefix)) == 0;
    parser->at += is_there ? strlen(prefix) : 0;
    return is_there;
}

/* Gives the next character's place among these, or else -1 without taking it. */
static int take_one_of(struct parser *parser, const char *characters)
{
    const char *found = *parser->at ? strchr(characters, *parser->at) : NULL;
    parser->at += found != NULL;
    return found ? (int)(found - characters) : -1;
}

static const char *read_code(struct parser *parser, const char *const table[2][36])
{
    bool is_extended = take(parser, "_");
    int code = take_one_of(parser, "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ");
    return code >= 0 && table[is_extended][code] ? table[is_extended][code] : give_up(parser);
}

static const char *remember(struct parser *parser, const char *name)
{
    struct memory *memory = &parser->memory;
    for (size_t i = 0; i < memory->count; i++) {
        if (strcmp(memory->names[i], name) == 0)
            return name;
    }
    if (memory->count < MOST_REMEMBERED)
        memory->names[memory->count++] = name;
    return name;
}

static const char *read_identifier(struct parser *parser)
{
    const char *start = parser->at;
    parser->at += strcspn(start, "@?");
    int size = (int)(parser->at - start);
    return size && take(parser, "@") ? remember(parser, piece(parser, "%.*s", size, start))
                                     : give_up(parser);
}

static const char *read_number(struct parser *parser)
{
    const char *sign = take(parser, "?") ? "-" : "";
    int digit = take_one_of(parser, "0123456789");
    if (digit >= 0)
        return piece(parser, "%s%d", sign, digit + 1);
    uint64_t value = 0;
    while ((digit = take_one_of(parser, "ABCDEFGHIJKLMNOP")) >= 0)
        value = value << 4 | (unsigned)digit;
    return take(parser, "@") ? piece(parser, "%s%" PRIu64, sign, value) : give_up(parser);
}

static const char *read_type(struct parser *parser);

static const char *read_arguments(struct parser *parser)
{
    const char *list = "";
    while (!parser->failed && !take(parser, "@")) {
        if (take(parser, "$$V") || take(parser, "$$Z") || take(parser, "$S")) /* Of packs. */
            continue;
        const char *argument = take(parser, "$0") ? read_number(parser) : read_type(parser);
        list = *list ? piece(parser, "%s,%s", list, argument) : argument;
    }
    return piece(parser, "<%s%s>", list, *list && list[strlen(list) - 1] == '>' ? " " : "");
}

/* One level of a class's or a namespace's name. */
static const char *read_scope(struct parser *parser)
{
    int digit = take_one_of(parser, "0123456789");
    if (digit >= 0)
        return (size_t)digit < parser->memory.count ? parser->memory.names[digit] : give_up(parser);
    if (take(parser, "?A")) {
        read_identifier(parser);
        return "`anonymous namespace'";
    }
    if (!take(parser, "?$"))
        return read_identifier(parser);
    struct memory outer = parser->memory;
    parser->memory.count = 0;
    const char *name = read_identifier(parser);
    const char *arguments = read_arguments(parser);
    parser->memory = outer;
    return remember(parser, piece(parser, "%s%s", name, arguments));
}

static const char *qualify(struct parser *parser, const char *name)
{
    while (!parser->failed && !take(parser, "@"))
        name = piece(parser, "%s::%s", read_scope(parser), name);
    return name;
}

static const char *read_qualified_type(struct parser *parser, const char *ending)
{
    static const char *const qualifiers[] = {"", " const", " volatile", " const volatile"};
    take(parser, "E"); /* The pointer has 64 bits. */
    int index = take_one_of(parser, "ABCD");
    return index < 0 ? give_up(parser)
                     : piece(parser, "%s%s%s", read_type(parser), qualifiers[index], ending);
}

static const char *read_type(struct parser *parser)
{
    static const char *const endings[] = {" &", " *", " * const"};
    const char *type;
    int pointer = take_one_of(parser, "APQ");
    if (parser->depth++ == DEEPEST_TYPE)
        type = give_up(parser);
    else if (pointer >= 0)
        type = read_qualified_type(parser, endings[pointer]);
    else if (take(parser, "$$Q"))
        type = read_qualified_type(parser, " &&");
    else if (take(parser, "$$C"))
        type = read_qualified_type(parser, "");
    else if (take_one_of(parser, "TUV") >= 0 || take(parser, "W4"))
        type = qualify(parser, read_scope(parser));
    else
        type = read_code(parser, basic_types);
    parser->depth--;
    return type;
}

static const char *read_function(struct parser *parser)
{
    bool is_template = take(parser, "?$");
    bool is_special = take(parser, "?");
    int structor = is_special ? take_one_of(parser, "01") : -1;
    const char *name = structor >= 0 ? ""
                       : is_special  ? read_code(parser, operators)
                                     : read_identifier(parser);
    if (is_special && *name && *name != '`')
        name = piece(parser, "operator%s", name);
    if (is_template) {
        name = piece(parser, "%s%s", name, read_arguments(parser));
        parser->memory.count = 0;
    }
    if (structor >= 0) {
        const char *class = read_scope(parser);
        name = piece(parser, "%s::%s%s%s", class, structor ? "~" : "", class, name);
    }
    return qualify(parser, name);
}

bool demangle_microsoft(const char *name, char *out, size_t capacity)
{
    struct parser *parser = malloc(sizeof *parser);
    if (!parser)
        return false;
    memset(parser, 0, offsetof(struct parser, pieces));
    parser->at = name + 1;
    const char *readable = read_function(parser);
    bool is_done = !parser->failed && (size_t)snprintf(out, capacity, "%s", readable) < capacity;
    free(parser);
    return is_done;
}
