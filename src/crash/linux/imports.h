/* Sending the loaded libraries' calls of a function elsewhere, by changing their GOTs. */
#ifndef UNSPOOL_CRASH_LINUX_IMPORTS_H
#define UNSPOOL_CRASH_LINUX_IMPORTS_H

#include <stddef.h>
#include <stdint.h>

struct redirection {
    const char *name;
    uintptr_t replacement;
    /* If the replacement calls it: the function. A slot that has any other is then left alone. */
    uintptr_t original;
};

/* Does what it can. A static program has nothing to change. */
void us_redirect_imports(const struct redirection *redirections, size_t count);

#endif
