#include <unspool/text.h>

#include "demangle/schemes.h"

bool unspool_demangle_builtin(void *context, const char *name, char *out, size_t capacity)
{
    (void)context;
    return us_demangle_microsoft(name, out, capacity);
}
