/* D names, through libiberty. */
#include <stdlib.h>
#include <string.h>

#define HAVE_DECL_BASENAME 1 /* Or libiberty.h declares its own. */
#include <demangle.h>

#include "cli.h"
#include "demanglers.h"

enum {
    MOST_BYTES_ALLOCATED = 4 << 20,
};

/* The name that this thread is demangling, and what libiberty has allocated for it so far. */
static _Thread_local struct {
    char *name;
    size_t size, allocated;
} current;

/*
 * The D demangler has no limit and no callback, but it builds all its text through these two
 * functions, which a program may replace. Past our limit they erase the name, so that the parse
 * fails and frees what it holds.
 */
void *xrealloc(void *block, size_t size) /* NOLINT(readability-inconsistent-declaration-*) */
{
    current.allocated += size;
    if (current.allocated > MOST_BYTES_ALLOCATED && current.size) {
        memset(current.name, 0, current.size);
        current.size = 0;
    }
    block = realloc(block, size ? size : 1);
    if (!block)
        exit(fail("out of memory")); /* libiberty cannot handle NULL, and exits too. */
    return block;
}

void *xmalloc(size_t size)
{
    return xrealloc(NULL, size);
}

/* The size without the last parameter list, and the attributes such as " const" that follow it. */
static size_t size_without_parameters(const char *name)
{
    const char *close = strrchr(name, ')');
    if (!close || (close[1] && close[1] != ' '))
        return strlen(name);
    size_t depth = 0;
    for (const char *at = close; at > name; at--) {
        depth += *at == ')';
        if (*at == '(' && --depth == 0)
            return at[-1] == '!' ? strlen(name) : (size_t)(at - name);
    }
    return strlen(name);
}

/* The caller frees the result. */
static char *demangle_current(void)
{
    char *readable = dlang_demangle(current.name, DMGL_DLANG);
    if (readable || !strstr(current.name, "NkM"))
        return readable;
    /* Since D 2.100 a parameter may be "return scope". libiberty knows only the other order. */
    for (char *at = current.name; (at = strstr(at, "NkM")); at += 3)
        at[0] = 'M', at[1] = 'N', at[2] = 'k';
    readable = dlang_demangle(current.name, DMGL_DLANG);
    if (readable && strstr(readable, "MNk")) { /* The letters were part of an identifier. */
        free(readable);
        return NULL;
    }
    static const char in_order[] = "return scope ";
    for (char *at = readable; at && (at = strstr(at, "scope return ")); at++)
        memcpy(at, in_order, sizeof in_order - 1);
    return readable;
}

bool demangle_d(const struct demangling *job)
{
    /* gcc's clones have suffixes such as ".part.0", which libiberty refuses in D. */
    current.size = strcspn(job->name, ".");
    current.allocated = 0;
    current.name = strndup(job->name, current.size);
    const char *suffix = job->wants_parameters ? job->name + current.size : "";
    char *readable = current.name ? demangle_current() : NULL;
    bool is_done = readable && current.size;
    if (is_done) {
        if (!job->wants_parameters)
            readable[size_without_parameters(readable)] = '\0';
        is_done = (size_t)snprintf(job->out, job->capacity, *suffix ? "%s [clone %s]" : "%s%s",
                                   readable, suffix) < job->capacity;
    }
    free(readable);
    free(current.name);
    current.size = 0;
    return is_done;
}
