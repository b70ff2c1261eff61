/* Recognising CPython in a binary, and finding the layout of its version. */
#ifndef UNSPOOL_RUNTIMES_PYTHON_VERSIONS_H
#define UNSPOOL_RUNTIMES_PYTHON_VERSIONS_H

#include "object/object.h"
#include "runtimes/python/layout.h"

bool us_is_named_like_python(const char *path);

/* Of any version, known or not. */
bool us_holds_python(const struct object *binary, const char *path);

/* Gives link-time addresses. The error says which version it is, and why that cannot be read. */
bool us_find_python_layout(const struct object *binary, struct python_layout *layout,
                           unspool_error *error);

#endif
