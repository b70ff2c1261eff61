/* For the libraries that the program loads at run time. */
#ifndef UNSPOOL_CLI_COMMON_BINDING_H
#define UNSPOOL_CLI_COMMON_BINDING_H

#include <dlfcn.h>
#include <stdbool.h>
#include <string.h>

/* Sets a pointer to a function. Returns false if the library lacks it. */
static inline bool bind_function(void *library, const char *name, void *pointer)
{
    void *function = dlsym(library, name);
    memcpy(pointer, &function, sizeof function);
    return function != NULL;
}

#endif
