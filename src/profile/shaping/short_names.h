/* Short forms of demangled names of C++ and Rust. */
#ifndef UNSPOOL_PROFILE_SHAPING_SHORT_NAMES_H
#define UNSPOOL_PROFILE_SHAPING_SHORT_NAMES_H

#include "base/text.h"

/* Adds the name without template arguments and parameters. Other languages' names stay whole. */
void us_add_short_name(struct text *out, const char *name);

/* The size of the name without the hash that ends Rust's legacy ones, "::h" and 16 digits. */
size_t us_size_without_rust_hash(const char *name);

#endif
