/*
 * Microsoft's C++ names, which libiberty does not know. They become what a PDB calls its functions:
 * the qualified name, with no parameters. Names with parts that we do not know stay raw.
 */
#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "cli.h"

enum {
    ROOM_FOR_PIECES = 256 << 10,
    MOST_REMEMBERED = 10,
    DEEPEST_PART = 64,
};

struct earlier {
    const char *texts[MOST_REMEMBERED];
    size_t count;
};

/* A digit stands for an earlier name or parameter. Each template's arguments count afresh. */
struct memory {
    struct earlier names, parameters;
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
    struct earlier *names = &parser->memory.names;
    for (size_t i = 0; i < names->count; i++) {
        if (strcmp(names->texts[i], name) == 0)
            return name;
    }
    if (names->count < MOST_REMEMBERED)
        names->texts[names->count++] = name;
    return name;
}

/* NULL if no digit comes next. */
static const char *recall(struct parser *parser, const struct earlier *earlier)
{
    int digit = take_one_of(parser, "0123456789");
    if (digit < 0)
        return NULL;
    return (size_t)digit < earlier->count ? earlier->texts[digit] : give_up(parser);
}

static const char *join(struct parser *parser, const char *list, const char *item)
{
    return *list ? piece(parser, "%s,%s", list, item) : item;
}

/* All recursion goes through here. */
static const char *nested(struct parser *parser, const char *(*read)(struct parser *))
{
    const char *text = parser->depth++ < DEEPEST_PART ? read(parser) : give_up(parser);
    parser->depth--;
    return text;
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
static const char *read_symbol(struct parser *parser);

static const char *read_argument(struct parser *parser)
{
    bool has_type = take(parser, "$M"); /* An "auto" parameter. */
    if (has_type)
        nested(parser, read_type);
    if (take(parser, has_type ? "0" : "$0"))
        return read_number(parser);
    if (take(parser, has_type ? "1?" : "$1?"))
        return piece(parser, "&%s", nested(parser, read_symbol));
    return nested(parser, read_type);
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
    return piece(parser, "<%s%s>", list, *list && list[strlen(list) - 1] == '>' ? " " : "");
}

/* One level of a class's or a namespace's name, or the function that a class is local to. */
static const char *read_scope(struct parser *parser)
{
    const char *name = recall(parser, &parser->memory.names);
    if (name)
        return name;
    if (take(parser, "?A0x")) {
        parser->at += strcspn(parser->at, "@");
        return take(parser, "@") ? remember(parser, "`anonymous namespace'") : give_up(parser);
    }
    if (take(parser, "?$")) {
        struct memory outer = parser->memory;
        parser->memory = (struct memory){0};
        name = read_identifier(parser);
        const char *arguments = read_arguments(parser);
        parser->memory = outer;
        return remember(parser, piece(parser, "%s%s", name, arguments));
    }
    if (!take(parser, "?"))
        return read_identifier(parser);
    const char *block = read_number(parser);
    return take(parser, "??") ? piece(parser, "`%s'::`%s'", nested(parser, read_symbol), block)
                              : give_up(parser);
}

static const char *qualify(struct parser *parser, const char *name)
{
    while (!parser->failed && !take(parser, "@"))
        name = piece(parser, "%s::%s", read_scope(parser), name);
    return name;
}

static const char *read_class(struct parser *parser)
{
    return qualify(parser, read_scope(parser));
}

/* Those of a pointer's width, its aliasing and a method's kind of reference are not shown. */
static const char *read_qualifiers(struct parser *parser, bool *is_member)
{
    static const char *const qualifiers[] = {"", " const", " volatile", " const volatile"};
    while (take_one_of(parser, "EFGHI") >= 0)
        continue;
    int index = take_one_of(parser, is_member ? "ABCDQRST" : "ABCD");
    if (is_member)
        *is_member = index >= 4;
    return index < 0 ? give_up(parser) : qualifiers[index % 4];
}

static const char *read_parameters(struct parser *parser)
{
    struct earlier *earlier = &parser->memory.parameters;
    if (take(parser, "X"))
        return "void";
    const char *list = "";
    while (!parser->failed && !take(parser, "@")) {
        if (take(parser, "Z"))
            return join(parser, list, "...");
        const char *start = parser->at, *type = recall(parser, earlier);
        type = type ? type : nested(parser, read_type);
        if (!parser->failed && parser->at - start > 1 && earlier->count < MOST_REMEMBERED)
            earlier->texts[earlier->count++] = type;
        list = join(parser, list, type);
    }
    return list;
}

struct signature {
    const char *qualifiers, *convention, *result, *parameters;
};

static struct signature read_signature(struct parser *parser, bool has_this)
{
    static const char *const conventions[] = {"__cdecl", "__thiscall", "__stdcall", "__fastcall",
                                              "__vectorcall"};
    struct signature signature = {.qualifiers = has_this ? read_qualifiers(parser, NULL) : ""};
    int convention = take_one_of(parser, "AEGIQ");
    signature.convention = convention < 0 ? give_up(parser) : conventions[convention];
    const char *qualifiers = take(parser, "?") ? read_qualifiers(parser, NULL) : "";
    signature.result =
        take(parser, "@") ? "" : piece(parser, "%s%s", nested(parser, read_type), qualifiers);
    signature.parameters = read_parameters(parser);
    if (!take(parser, "Z") && !take(parser, "_E")) /* Whether it may throw. */
        give_up(parser);
    return signature;
}

/* `pointer` is such as "*" or "&", or NULL. */
static const char *read_function_type(struct parser *parser, const char *pointer, bool is_member)
{
    if (is_member)
        pointer = piece(parser, " %s::%s", read_class(parser), pointer);
    struct signature s = read_signature(parser, is_member);
    const char *middle = pointer ? piece(parser, "(%s%s)", s.convention, pointer) : s.convention;
    return piece(parser, "%s %s(%s)%s", s.result, middle, s.parameters, s.qualifiers);
}

static const char *read_array(struct parser *parser, const char *middle)
{
    const char *bounds = "";
    for (long left = strtol(read_number(parser), NULL, 10); left > 0 && !parser->failed; left--)
        bounds = piece(parser, "%s[%s]", bounds, read_number(parser));
    return piece(parser, "%s %s%s", nested(parser, read_type), middle, bounds);
}

static const char *read_pointee(struct parser *parser, const char *pointer)
{
    int function = take_one_of(parser, "68");
    if (function >= 0)
        return read_function_type(parser, pointer, function);
    bool is_member;
    const char *qualifiers = read_qualifiers(parser, &is_member);
    if (is_member)
        pointer = piece(parser, "%s::%s", read_class(parser), pointer);
    if (take(parser, "P6"))
        return read_function_type(parser, piece(parser, "*%s%s", qualifiers, pointer), false);
    if (take(parser, "Y"))
        return read_array(parser, piece(parser, "(%s)", pointer));
    return piece(parser, "%s%s %s", nested(parser, read_type), qualifiers, pointer);
}

static const char *read_type(struct parser *parser)
{
    static const char *const pointers[] = {"&", "*", "* const", "* volatile", "* const volatile"};
    int pointer = take_one_of(parser, "APQRS");
    if (pointer >= 0)
        return read_pointee(parser, pointers[pointer]);
    if (take(parser, "$$Q"))
        return read_pointee(parser, "&&");
    if (take(parser, "$$A6"))
        return read_function_type(parser, NULL, false);
    if (take(parser, "$$BY"))
        return read_array(parser, "");
    if (take(parser, "$$T"))
        return "std::nullptr_t";
    if (take(parser, "$$C")) {
        const char *qualifiers = read_qualifiers(parser, NULL);
        return piece(parser, "%s%s", nested(parser, read_type), qualifiers);
    }
    if (take(parser, "_P") || take(parser, "_T"))
        return "auto";
    /* After '?' comes a placeholder, such as "<auto>". */
    if (take_one_of(parser, "TUV?") >= 0 || take(parser, "W4") || take(parser, "$$Y"))
        return read_class(parser);
    return read_code(parser, basic_types);
}

/* What follows a symbol's name. Gives a function's result. */
static const char *read_kind_and_type(struct parser *parser)
{
    enum {
        STATIC = 1,
        THUNK = 3,
        GLOBAL = 24
    };
    if (take_one_of(parser, "01234") >= 0) { /* A variable. */
        nested(parser, read_type);
        return read_qualifiers(parser, NULL);
    }
    take(parser, "$$J0");
    if (take(parser, "9")) /* A function of C. */
        return "";
    /* Each of the three kinds of access has four kinds of member, each near and far. */
    int kind = take_one_of(parser, "ABCDEFGHIJKLMNOPQRSTUVWXYZ");
    if (kind < 0)
        return give_up(parser);
    if (kind / 2 % 4 == THUNK)
        read_number(parser);
    return read_signature(parser, kind < GLOBAL && kind / 2 % 4 != STATIC).result;
}

/* What follows the '?' of a name that is no identifier. */
static const char *read_special_name(struct parser *parser)
{
    if (take(parser, "__E"))
        return piece(parser, "`dynamic initializer for '%s''", read_scope(parser));
    if (take(parser, "__F"))
        return piece(parser, "`dynamic atexit destructor for '%s''", read_scope(parser));
    if (take(parser, "__M"))
        return "operator<=>";
    const char *name = read_code(parser, operators);
    return *name == '`' ? name : piece(parser, "operator%s", name);
}

/* With `is_whole`, reads the type too. A conversion needs it for its name. */
static const char *read_name(struct parser *parser, bool is_whole)
{
    enum {
        CONSTRUCTOR,
        DESTRUCTOR,
        CONVERSION
    };
    struct memory outer = parser->memory;
    bool is_template = take(parser, "?$");
    if (is_template)
        parser->memory = (struct memory){0};
    bool is_special = take(parser, "?");
    int role = is_special ? take_one_of(parser, "01B") : -1;
    const char *name = role >= 0 ? "" : is_special ? read_special_name(parser) : read_scope(parser);
    if (is_template) {
        name = piece(parser, "%s%s", name, read_arguments(parser));
        parser->memory = outer;
    }
    if (role == CONVERSION) {
        const char *class = read_class(parser);
        return piece(parser, "%s::operator%s %s", class, name, read_kind_and_type(parser));
    }
    if (role >= 0) {
        const char *class = read_scope(parser);
        name = piece(parser, "%s::%s%s%s", class, role == DESTRUCTOR ? "~" : "", class, name);
    }
    name = qualify(parser, name);
    if (is_whole)
        read_kind_and_type(parser);
    return name;
}

static const char *read_symbol(struct parser *parser)
{
    return read_name(parser, true);
}

bool demangle_microsoft(const char *name, char *out, size_t capacity)
{
    struct parser *parser = malloc(sizeof *parser);
    if (!parser)
        return false;
    memset(parser, 0, offsetof(struct parser, pieces));
    parser->at = name + 1;
    const char *readable = read_name(parser, false);
    bool is_done = !parser->failed && (size_t)snprintf(out, capacity, "%s", readable) < capacity;
    free(parser);
    return is_done;
}
