#include <unspool/text.h>

#include "demangle/schemes.h"

bool unspool_demangle_builtin(void *context, const char *name, char *out, size_t capacity)
{
    (void)context;
    switch (name[0]) {
    case '?':
        return us_demangle_microsoft(name, out, capacity);
    case 'c':
        return us_demangle_ocaml(name, out, capacity);
    case 'L':
        return us_demangle_java(name, out, capacity);
    default:
        return false;
    }
}
