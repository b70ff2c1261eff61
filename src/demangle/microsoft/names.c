/*
 * Microsoft's C++ names become what a PDB calls its functions: the qualified name, with no
 * parameters. Names with parts that we do not know stay raw.
 */
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>

#include "demangle/microsoft/parser.h"
#include "demangle/schemes.h"

static const char *const operators[2][36] = {
    {NULL, NULL, " new", " delete", "=", ">>", "<<", "!",   "==", "!=", "[]", NULL,
     "->", "*",  "++",   "--",      "-", "+",  "&",  "->*", "/",  "%",  "<",  "<=",
     ">",  ">=", ",",    "()",      "~", "^",  "|",  "&&",  "||", "*=", "+=", "-="},
    {"/=",
     "%=",
     ">>=",
     "<<=",
     "&=",
     "|=",
     "^=",
     [13] = "`vbase destructor'",
     "`vector deleting destructor'",
     "`default constructor closure'",
     "`scalar deleting destructor'",
     "`vector constructor iterator'",
     "`vector destructor iterator'",
     "`vector vbase constructor iterator'",
     NULL,
     "`eh vector constructor iterator'",
     "`eh vector destructor iterator'",
     "`eh vector vbase constructor iterator'",
     "`copy constructor closure'",
     [30] = " new[]",
     " delete[]"},
};

static const char *remember(struct parser *parser, const char *name)
{
    struct back_references *names = &parser->history.names;
    for (size_t i = 0; i < names->count; i++) {
        if (strcmp(names->texts[i], name) == 0)
            return name;
    }
    if (names->count < MOST_BACK_REFERENCES)
        names->texts[names->count++] = name;
    return name;
}

static const char *read_identifier(struct parser *parser)
{
    const char *start = parser->at;
    parser->at += strcspn(start, "@?");
    int size = (int)(parser->at - start);
    return size && take(parser, "@") ? remember(parser, us_ms_format(parser, "%.*s", size, start))
                                     : give_up(parser);
}

static const char *read_symbol(struct parser *parser);

static const char *read_argument(struct parser *parser)
{
    bool has_type = take(parser, "$M"); /* An "auto" parameter. */
    if (has_type)
        nested(parser, us_ms_read_type);
    if (take(parser, has_type ? "0" : "$0"))
        return us_ms_read_number(parser);
    if (take(parser, has_type ? "1?" : "$1?"))
        return us_ms_format(parser, "&%s", nested(parser, read_symbol));
    return nested(parser, us_ms_read_type);
}

static const char *read_arguments(struct parser *parser)
{
    const char *list = "";
    while (!parser->failed && !take(parser, "@")) {
        bool marks_pack = take(parser, "$$V") || take(parser, "$$$V") || take(parser, "$$Z") ||
                          take(parser, "$S");
        if (!marks_pack)
            list = join(parser, list, read_argument(parser));
    }
    return us_ms_format(parser, "<%s%s>", list, *list && list[strlen(list) - 1] == '>' ? " " : "");
}

/* One level of a class's or a namespace's name, or the function that a class is local to. */
static const char *read_scope(struct parser *parser)
{
    const char *name = recall(parser, &parser->history.names);
    if (name)
        return name;
    if (take(parser, "?A0x")) {
        parser->at += strcspn(parser->at, "@");
        return take(parser, "@") ? remember(parser, "`anonymous namespace'") : give_up(parser);
    }
    if (take(parser, "?$")) {
        struct history outer = parser->history;
        parser->history = (struct history){0};
        name = read_identifier(parser);
        const char *arguments = read_arguments(parser);
        parser->history = outer;
        return remember(parser, us_ms_format(parser, "%s%s", name, arguments));
    }
    if (!take(parser, "?"))
        return read_identifier(parser);
    const char *block = us_ms_read_number(parser);
    return take(parser, "??")
               ? us_ms_format(parser, "`%s'::`%s'", nested(parser, read_symbol), block)
               : give_up(parser);
}

static const char *qualify(struct parser *parser, const char *name)
{
    while (!parser->failed && !take(parser, "@"))
        name = us_ms_format(parser, "%s::%s", read_scope(parser), name);
    return name;
}

const char *us_ms_read_class(struct parser *parser)
{
    return qualify(parser, read_scope(parser));
}

/* What follows the '?' of a name that is no identifier. */
static const char *read_special_name(struct parser *parser)
{
    if (take(parser, "__E"))
        return us_ms_format(parser, "`dynamic initializer for '%s''", read_scope(parser));
    if (take(parser, "__F"))
        return us_ms_format(parser, "`dynamic atexit destructor for '%s''", read_scope(parser));
    if (take(parser, "__M"))
        return "operator<=>";
    const char *name = read_code(parser, operators);
    return *name == '`' ? name : us_ms_format(parser, "operator%s", name);
}

/* With `is_whole`, reads the type too. A conversion needs it for its name. */
static const char *read_name(struct parser *parser, bool is_whole)
{
    enum {
        CONSTRUCTOR,
        DESTRUCTOR,
        CONVERSION
    };
    struct history outer = parser->history;
    bool is_template = take(parser, "?$");
    if (is_template)
        parser->history = (struct history){0};
    bool is_special = take(parser, "?");
    int role = is_special ? take_one_of(parser, "01B") : -1;
    const char *name = role >= 0 ? "" : is_special ? read_special_name(parser) : read_scope(parser);
    if (is_template) {
        name = us_ms_format(parser, "%s%s", name, read_arguments(parser));
        parser->history = outer;
    }
    if (role == CONVERSION) {
        const char *class = us_ms_read_class(parser);
        return us_ms_format(parser, "%s::operator%s %s", class, name,
                            us_ms_read_kind_and_type(parser));
    }
    if (role >= 0) {
        const char *class = read_scope(parser);
        name =
            us_ms_format(parser, "%s::%s%s%s", class, role == DESTRUCTOR ? "~" : "", class, name);
    }
    name = qualify(parser, name);
    if (is_whole)
        us_ms_read_kind_and_type(parser);
    return name;
}

static const char *read_symbol(struct parser *parser)
{
    return read_name(parser, true);
}

bool us_demangle_microsoft(const char *name, char *out, size_t capacity)
{
    struct parser *parser = name[0] == '?' ? malloc(sizeof *parser) : NULL;
    if (!parser)
        return false;
    memset(parser, 0, offsetof(struct parser, texts));
    parser->at = name + 1;
    const char *readable = read_name(parser, false);
    bool is_done = !parser->failed && (size_t)snprintf(out, capacity, "%s", readable) < capacity;
    free(parser);
    return is_done;
}
