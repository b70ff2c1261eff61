#include "jit/paths.h"

#include "base/file.h"
#include "base/words.h"

bool us_names_jitdump(const char *path)
{
    const char *name = us_path_base_name(path), *ending = strrchr(name, '.');
    return string_begins_with(name, "jit-") && name[4] >= '0' && name[4] <= '9' && ending &&
           strcmp(ending, ".dump") == 0;
}

#define NO_NAMES "there is no such perf map and no jitdump, so generated code has no names"

const char *us_why_no_jit_names(enum jit_runtime runtime)
{
    static const char *const messages[] = {
        [JIT_UNKNOWN] = NO_NAMES,
        [JIT_NODE] = NO_NAMES "; restart this node process with "
                              "NODE_OPTIONS='--perf-basic-prof --interpreted-frames-native-stack'",
        [JIT_DOTNET] = NO_NAMES "; restart this .NET process with "
                                "DOTNET_PerfMapEnabled=1 DOTNET_PerfMapStubGranularity=2",
    };
    return messages[runtime];
}

enum jit_runtime us_jit_runtime_in(const char *path)
{
    const char *name = us_path_base_name(path);
    if (strcmp(name, "node") == 0 || string_begins_with(name, "libnode.so"))
        return JIT_NODE;
    return strcmp(name, "libcoreclr.so") == 0 ? JIT_DOTNET : JIT_UNKNOWN;
}

bool us_names_anonymous_memory(const char *path, bool has_build_id)
{
    static const char *const prefixes[] = {"/memfd:", "//anon", "/dev/zero", "/anon_hugepage",
                                           "/SYSV",   "[anon",  "[stack",    "[heap]"};
    /* Most paths are told apart by their second character, which saves a call for each prefix. */
    for (size_t i = has_build_id; *path && i < COUNT_OF(prefixes); i++) {
        if (path[1] == prefixes[i][1] && string_begins_with(path, prefixes[i]))
            return true;
    }
    return false;
}
