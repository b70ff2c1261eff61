/* The mangling schemes that the library reads itself. */
#ifndef UNSPOOL_DEMANGLE_SCHEMES_H
#define UNSPOOL_DEMANGLE_SCHEMES_H

#include <stdbool.h>
#include <string.h>

/* Writes the readable name and its NUL to `out`. False if it is not known or does not fit. */
typedef bool scheme_fn(const char *name, char *out, size_t capacity);

/* These recognise their names by their form. */
scheme_fn us_demangle_microsoft, us_demangle_ocaml, us_demangle_java;

/* Ada's names look like C's, so the caller must know that `name` is Ada. */
scheme_fn us_demangle_ada;

/*
 * So do Objective-C's for GNU's runtime: "_i_CLASS_CATEGORY_SELECTOR", or "_c_" for a class method.
 * The caller gives the sizes of the class and the category, as both may hold underscores.
 */
bool us_demangle_objc(const char *name, size_t class_size, size_t category_size, char *out,
                      size_t capacity);

/* Moves `*at` past `prefix`, if the string begins with it. */
static inline bool skip_prefix(const char **at, const char *prefix)
{
    bool is_there = strncmp(*at, prefix, strlen(prefix)) == 0;
    *at += is_there ? strlen(prefix) : 0;
    return is_there;
}

static inline bool is_of_cpp_or_rust(const char *name)
{
    return name[0] == '_' && (name[1] == 'Z' || name[1] == 'R');
}

static inline bool is_between(char character, char first, char last)
{
    return character >= first && character <= last;
}

#endif
