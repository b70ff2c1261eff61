/*
 * OCaml: "camlGrid__work_84" is Grid.work_84. Since 5.1 the last separator is '.', or '$' on
 * systems whose tools refuse a dot. An operator's characters are "$2b", or with '$' as the
 * separator "$$2b".
 */
#include <stdlib.h>

#include "demangle/output.h"
#include "demangle/schemes.h"

/* Whether the name ends as a function of OCaml does: in its number, or as a module's own code. */
static bool has_ocaml_ending(const char *name)
{
    const char *last = name + strcspn(name, ".$");
    if (!*last)
        return false;
    const char *number = strrchr(++last, '_');
    if (number && number[1] && !number[1 + strspn(number + 1, "0123456789")])
        return true;
    return strcmp(last, "entry") == 0 || strcmp(last, "code_begin") == 0 ||
           strcmp(last, "code_end") == 0;
}

/* The character that two hexadecimal digits stand for, or 0. */
static char escaped_character(const char *digits)
{
    if (!digits[0])
        return 0;
    char pair[] = {digits[0], digits[1], '\0'};
    return (char)(strspn(pair, "0123456789abcdefABCDEF") == 2 ? strtoul(pair, NULL, 16) : 0);
}

bool us_demangle_ocaml(const char *name, char *out, size_t capacity)
{
    /* A C function may be called camlInit, so a separator is needed too. */
    if (!skip_prefix(&name, "caml") || !is_between(*name, 'A', 'Z') ||
        (!strstr(name, "__") && !has_ocaml_ending(name)))
        return false;
    /* In "Grid$add_12", "$ad" is no escape: identifiers begin with letters, ASCII codes do not. */
    const char *dollar = strchr(name, '$');
    bool dollar_separates = dollar && !strchr(name, '.') && !is_between(dollar[1], '0', '9');
    const char *escape = dollar_separates ? "$$" : "$";

    struct name_output output = output_into(out, capacity);
    while (*name) {
        const char *digits = name;
        if (skip_prefix(&digits, escape) && escaped_character(digits)) {
            put_char(&output, escaped_character(digits));
            name = digits + 2;
        } else if (skip_prefix(&name, "__") || (dollar_separates && skip_prefix(&name, "$"))) {
            put_char(&output, '.');
        } else {
            put_char(&output, *name++);
        }
    }
    return end_name(&output);
}
