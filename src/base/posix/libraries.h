/* Libraries that are loaded only when they are needed, so that they burden no other program. */
#ifndef UNSPOOL_BASE_POSIX_LIBRARIES_H
#define UNSPOOL_BASE_POSIX_LIBRARIES_H

#include <dlfcn.h>
#include <stdbool.h>
#include <string.h>

static inline bool bind_function(void *library, const char *name, void *function_pointer)
{
    void *address = dlsym(library, name);
    memcpy(function_pointer, &address, sizeof address);
    return address != NULL;
}

#endif
