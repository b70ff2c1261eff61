/* Recognising CPython in a binary, and finding the layout of its version. */
#ifndef UNSPOOL_RUNTIMES_PYTHON_VERSIONS_H
#define UNSPOOL_RUNTIMES_PYTHON_VERSIONS_H

#include "object/object.h"
#include "runtimes/python/layout.h"

enum {
    PYTHON_3_10 = 0x030a00f0, /* It added Py_NewRef, and 3.11 added Py_Version. */
};

/* What a binary or a loaded program shows of its interpreter. */
struct python_build {
    uint32_t version; /* As PY_VERSION_HEX, or 0 for one before 3.10. */
    uint8_t address_size;
    uint64_t runtime, code_type;
    struct bytes description; /* The start of _PyRuntime. It is read only from 3.13. */
};

/* Leaves out the image's range. The error says which version it is, and why that cannot be read. */
bool us_lay_out_python(const struct python_build *build, struct python_layout *layout,
                       unspool_error *error);

bool us_is_named_like_python(const char *path);

/* Of any version, known or not. */
bool us_holds_python(const struct object *binary, const char *path);

/* The whole layout of a binary, with link-time addresses. */
bool us_find_python_layout(const struct object *binary, struct python_layout *layout,
                           unspool_error *error);

#endif
