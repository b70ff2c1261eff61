#include "profile/shaping/short_names.h"

#include "base/words.h"
#include "profile/shaping/pattern.h"

enum {
    RUST_HASH_DIGITS = 16,
};

static bool is_in_identifier(char byte)
{
    return is_word_character((uint8_t)byte) || (uint8_t)byte >= ASCII_COUNT;
}

size_t us_size_without_rust_hash(const char *name)
{
    size_t size = strlen(name), hash_size = strlen("::h") + RUST_HASH_DIGITS;
    bool has_hash = size > hash_size && string_begins_with(name + size - hash_size, "::h") &&
                    strspn(name + size - RUST_HASH_DIGITS, "0123456789abcdef") == RUST_HASH_DIGITS;
    return has_hash ? size - hash_size : size;
}

/* The size of an operator's name that holds brackets, as "operator<<" does; or else 0. */
static size_t size_of_operator(const char *name, const char *at)
{
    static const char *const signs[] = {"<=>", "<<=", ">>=", "->*", "<<", ">>",
                                        "<=",  ">=",  "->",  "()",  "<",  ">"};
    if (!string_begins_with(at, "operator") || (at > name && is_in_identifier(at[-1])))
        return 0;
    for (size_t i = 0; i < COUNT_OF(signs); i++) {
        if (string_begins_with(at + strlen("operator"), signs[i]))
            return strlen("operator") + strlen(signs[i]);
    }
    return 0;
}

/*
 * What follows the group that a '<' or a '(' opens, or NULL if it is not closed. Within
 * parentheses, angle brackets do not count, as they may be comparisons.
 */
static const char *skip_group(const char *name, const char *at)
{
    size_t angles = 0, parentheses = 0;
    do {
        size_t operator_size = size_of_operator(name, at);
        if (!*at || (*at == ')' && !parentheses))
            return NULL;
        if (operator_size)
            at += operator_size - 1;
        else if (*at == '(' || *at == ')')
            parentheses = *at == '(' ? parentheses + 1 : parentheses - 1;
        else if (!parentheses && (*at == '<' || (*at == '>' && at[-1] != '-')))
            angles = *at == '<' ? angles + 1 : angles - 1;
        at++;
    } while (angles || parentheses);
    return at;
}

/* Rust's arguments, as in "collect::<Vec<u8>>". Its impl blocks and Java's constructors are not. */
static bool is_turbofish(const char *at)
{
    return string_begins_with(at, "::<") && !string_begins_with(at, "::<impl ") &&
           !string_begins_with(at, "::<init>") && !string_begins_with(at, "::<clinit>");
}

/* Where the arguments or parameters that begin at `at` have their bracket; or else NULL. */
static const char *start_of_arguments(const char *name, const char *at, bool follows_name)
{
    if (is_turbofish(at))
        return at + strlen("::");
    if (follows_name && string_begins_with(at, " <") &&
        at[-1] == '<') /* As in "operator<< <char>". */
        return at + 1;
    /* A Rust type such as "fn(u8)" keeps nothing either. An ABI tag ends in a ']'. */
    bool may_have_some = follows_name || (at > name && (is_in_identifier(at[-1]) || at[-1] == ']'));
    return may_have_some && (*at == '<' || *at == '(') ? at : NULL;
}

static const char *skip_qualifiers(const char *at)
{
    static const char *const qualifiers[] = {" const", " volatile", " &&", " &"};
    for (size_t i = 0; i < COUNT_OF(qualifiers); i++)
        at += string_begins_with(at, qualifiers[i]) ? strlen(qualifiers[i]) : 0;
    return at;
}

/* Returns false if its brackets do not match. */
static bool shorten(struct text *out, const char *name)
{
    size_t start = out->size;
    size_t depth = 0; /* In Rust's "<Type as Trait>", where paths keep only their last part. */
    bool follows_name = false;
    for (const char *at = name, *end = name + us_size_without_rust_hash(name); at < end;) {
        size_t operator_size = size_of_operator(name, at);
        const char *bracket = start_of_arguments(name, at, follows_name);
        follows_name = operator_size || bracket;
        if (operator_size) {
            text_add(out, at, operator_size);
            at += operator_size;
        } else if (bracket) {
            if (!(at = skip_group(name, bracket)))
                return false;
            at = *bracket == '(' ? skip_qualifiers(at) : at;
        } else if (depth && string_begins_with(at, "::") && is_in_identifier(at[-1]) &&
                   is_in_identifier(at[2])) {
            while (out->size > start && is_in_identifier(out->data[out->size - 1]))
                out->size--;
            at += strlen("::");
        } else {
            depth += *at == '<';
            depth -= depth && *at == '>' && at[-1] != '-';
            text_add_char(out, *at++);
        }
    }
    return !depth;
}

void us_add_short_name(struct text *out, const char *name)
{
    size_t start = out->size;
    if (!shorten(out, name) || out->size == start) {
        out->size = start;
        text_add_string(out, name);
    }
}
