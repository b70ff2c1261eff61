/*
 * Ada and Objective-C mangle their names into what could be C's: "evlist__open" may be either. Such
 * a name is demangled only if the module also has the symbol that the compiler makes for its Ada
 * unit or its class. Thread-safe.
 */
#ifndef UNSPOOL_SYMBOLS_C_LIKE_NAMES_H
#define UNSPOOL_SYMBOLS_C_LIKE_NAMES_H

#include "base/map.h"
#include "object/module.h"

/* A zeroed one demangles nothing. */
struct c_like_names {
    unspool_module *module;
    struct once listed;
    struct dict ada_units, objc_classes, objc_categories;
};

bool us_demangle_c_like(struct c_like_names *names, const char *name, char *out, size_t capacity);

void us_c_like_names_free(struct c_like_names *names);

#endif
