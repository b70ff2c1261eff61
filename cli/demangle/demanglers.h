/*
 * The demanglers of other projects, each with our bounds on its time and memory: back-references
 * let a short name stand for a tree of exponential size. All but Rust's recurse up to once for each
 * byte of a name, so the caller must provide the stack for that.
 */
#ifndef UNSPOOL_CLI_DEMANGLE_DEMANGLERS_H
#define UNSPOOL_CLI_DEMANGLE_DEMANGLERS_H

#include <stdbool.h>
#include <stddef.h>

struct demangling {
    const char *name; /* With no "@plt" or version. */
    size_t size;
    bool wants_parameters;
    char *out;
    size_t capacity;
};

#ifdef __cplusplus
extern "C" {
#endif

/* Each writes a string to `out` and returns true, or leaves ENOMEM in errno if memory ran out. */
bool demangle_rust(const struct demangling *job);
bool demangle_cpp_with_gnu(const struct demangling *job);
bool demangle_cpp_with_llvm(const struct demangling *job);
bool demangle_d(const struct demangling *job);

#ifdef __cplusplus
}
#endif

#endif
