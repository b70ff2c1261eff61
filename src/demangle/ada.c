/*
 * Ada, as GNAT encodes it: "grid__cells__step__2" is grid.cells.step. The user's identifiers are in
 * lower case, and capitals mark what the compiler adds. Its own helpers' names stay raw.
 */
#include "base/compiler.h"
#include "demangle/output.h"
#include "demangle/schemes.h"

#define DIGITS "0123456789"

static const struct {
    const char *code, *text;
} operators[] = {
    {"Oabs", "abs"}, {"Oadd", "+"},    {"Oand", "and"}, {"Oconcat", "&"},   {"Odivide", "/"},
    {"Oeq", "="},    {"Oexpon", "**"}, {"Oge", ">="},   {"Ogt", ">"},       {"Ole", "<="},
    {"Olt", "<"},    {"Omod", "mod"},  {"One", "/="},   {"Onot", "not"},    {"Omultiply", "*"},
    {"Oor", "or"},   {"Orem", "rem"},  {"Oxor", "xor"}, {"Osubtract", "-"},
};

static bool is_lower_or_digit(char character)
{
    return is_between(character, 'a', 'z') || is_between(character, '0', '9');
}

/* An identifier or an operator. */
static bool read_designator(const char **at, struct name_output *output)
{
    for (size_t i = 0; **at == 'O' && i < COUNT_OF(operators); i++) {
        if (skip_prefix(at, operators[i].code)) {
            put_char(output, '"');
            put_string(output, operators[i].text);
            put_char(output, '"');
            return true;
        }
    }
    if (!is_between(**at, 'a', 'z'))
        return false;
    while (is_lower_or_digit(**at) || (**at == '_' && is_lower_or_digit((*at)[1])))
        put_char(output, *(*at)++);
    return true;
}

/* Skips the marks that tell overloads, and the parts of tasks and protected objects, apart. */
static void skip_marks(const char **at)
{
    const char *ahead = *at;
    if ((skip_prefix(&ahead, "_E") || skip_prefix(&ahead, "_B")) && strspn(ahead, DIGITS)) {
        ahead += strspn(ahead, DIGITS);
        if (skip_prefix(&ahead, "s") || skip_prefix(&ahead, "b")) /* An entry, or its barrier. */
            *at = ahead;
    }
    if (!skip_prefix(at, "TKB") && !skip_prefix(at, "TK") && !skip_prefix(at, "N"))
        skip_prefix(at, "P");
    ahead = *at;
    if (skip_prefix(&ahead, "__") && strspn(ahead, DIGITS)) {
        while (strspn(ahead, DIGITS)) {
            *at = ahead += strspn(ahead, DIGITS);
            skip_prefix(&ahead, "_");
        }
    }
    if (skip_prefix(at, "X")) /* It lies in a package's body. */
        *at += strspn(*at, "bn");
}

bool us_demangle_ada(const char *name, char *out, size_t capacity)
{
    struct name_output output = output_into(out, capacity);
    skip_prefix(&name, "_ada_"); /* A subprogram that is a library unit. */
    for (;; put_char(&output, '.')) {
        if (!read_designator(&name, &output))
            return false;
        skip_marks(&name);
        if (skip_prefix(&name, "___elabb"))
            put_string(&output, "'Elab_Body");
        else if (skip_prefix(&name, "___elabs"))
            put_string(&output, "'Elab_Spec");
        if (!skip_prefix(&name, "__"))
            break;
    }
    if (*name == '.') /* The number of a nested subprogram, or a clone's suffix. */
        name += strcspn(name, "@");
    put_string(&output, name);
    return (!*name || *name == '@') && end_name(&output);
}
