/* The mangling schemes that the library reads itself. Each refuses the names of any other. */
#ifndef UNSPOOL_DEMANGLE_SCHEMES_H
#define UNSPOOL_DEMANGLE_SCHEMES_H

#include <stdbool.h>
#include <stddef.h>

/* Writes the readable name and its NUL to `out`. False if it is not known or does not fit. */
typedef bool scheme_fn(const char *name, char *out, size_t capacity);

scheme_fn us_demangle_microsoft;

#endif
