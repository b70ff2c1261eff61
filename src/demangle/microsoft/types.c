/* The types in Microsoft's C++ names: those of template arguments, variables and functions. */
#include <stdlib.h>

#include "demangle/microsoft/parser.h"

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

/* Returns const and volatile. __ptr64, __restrict, __unaligned, & and && are skipped. */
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
    struct back_references *earlier = &parser->history.parameters;
    if (take(parser, "X"))
        return "void";
    const char *list = "";
    while (!parser->failed && !take(parser, "@")) {
        if (take(parser, "Z"))
            return join(parser, list, "...");
        const char *start = parser->at, *type = recall(parser, earlier);
        type = type ? type : nested(parser, us_ms_read_type);
        if (!parser->failed && parser->at - start > 1 && earlier->count < MOST_BACK_REFERENCES)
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
        take(parser, "@")
            ? ""
            : us_ms_format(parser, "%s%s", nested(parser, us_ms_read_type), qualifiers);
    signature.parameters = read_parameters(parser);
    if (!take(parser, "Z") && !take(parser, "_E")) /* Whether it may throw. */
        give_up(parser);
    return signature;
}

/* `pointer` is such as "*" or "&", or NULL. */
static const char *read_function_type(struct parser *parser, const char *pointer, bool is_member)
{
    if (is_member)
        pointer = us_ms_format(parser, " %s::%s", us_ms_read_class(parser), pointer);
    struct signature s = read_signature(parser, is_member);
    const char *middle =
        pointer ? us_ms_format(parser, "(%s%s)", s.convention, pointer) : s.convention;
    return us_ms_format(parser, "%s %s(%s)%s", s.result, middle, s.parameters, s.qualifiers);
}

static const char *read_array(struct parser *parser, const char *middle)
{
    const char *bounds = "";
    for (long left = strtol(us_ms_read_number(parser), NULL, 10); left > 0 && !parser->failed;
         left--)
        bounds = us_ms_format(parser, "%s[%s]", bounds, us_ms_read_number(parser));
    return us_ms_format(parser, "%s %s%s", nested(parser, us_ms_read_type), middle, bounds);
}

static const char *read_pointee(struct parser *parser, const char *pointer)
{
    int function = take_one_of(parser, "68");
    if (function >= 0)
        return read_function_type(parser, pointer, function);
    bool is_member;
    const char *qualifiers = read_qualifiers(parser, &is_member);
    if (is_member)
        pointer = us_ms_format(parser, "%s::%s", us_ms_read_class(parser), pointer);
    if (take(parser, "P6"))
        return read_function_type(parser, us_ms_format(parser, "*%s%s", qualifiers, pointer),
                                  false);
    if (take(parser, "Y"))
        return read_array(parser, us_ms_format(parser, "(%s)", pointer));
    return us_ms_format(parser, "%s%s %s", nested(parser, us_ms_read_type), qualifiers, pointer);
}

const char *us_ms_read_type(struct parser *parser)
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
        return us_ms_format(parser, "%s%s", nested(parser, us_ms_read_type), qualifiers);
    }
    if (take(parser, "_P") || take(parser, "_T"))
        return "auto";
    /* After '?' comes a placeholder, such as "<auto>". */
    if (take_one_of(parser, "TUV?") >= 0 || take(parser, "W4") || take(parser, "$$Y"))
        return us_ms_read_class(parser);
    return read_code(parser, basic_types);
}

const char *us_ms_read_kind_and_type(struct parser *parser)
{
    enum {
        STATIC = 1,
        THUNK = 3,
        GLOBAL = 24
    };
    if (take_one_of(parser, "01234") >= 0) { /* A variable. */
        nested(parser, us_ms_read_type);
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
        us_ms_read_number(parser);
    return read_signature(parser, kind < GLOBAL && kind / 2 % 4 != STATIC).result;
}
