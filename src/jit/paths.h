/* What the paths of a process's mappings tell about its generated code. */
#ifndef UNSPOOL_JIT_PATHS_H
#define UNSPOOL_JIT_PATHS_H

#include <stdbool.h>

/* Whether a mapping's path is like "jit-123.dump". A runtime maps its jitdump to have it found. */
bool us_names_jitdump(const char *path);

/* Runtimes that write a perf map or a jitdump only on request. */
enum jit_runtime {
    JIT_UNKNOWN,
    JIT_NODE,
    JIT_DOTNET,
};

/* The runtime that a mapped binary holds, if any. */
enum jit_runtime us_jit_runtime_in(const char *path);

/* A warning to follow the path of a missing perf map. It says how to get one, if that is known. */
const char *us_why_no_jit_names(enum jit_runtime runtime);

/* Whether a mapping's path stands for no file. A memfd with a build id holds a binary. */
bool us_names_anonymous_memory(const char *path, bool has_build_id);

#endif
