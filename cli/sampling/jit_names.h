/* Asking the node and .NET runtimes of a command to name their code, and removing their files. */
#ifndef UNSPOOL_CLI_SAMPLING_JIT_NAMES_H
#define UNSPOOL_CLI_SAMPLING_JIT_NAMES_H

#include "child.h"

/* ---- jit_names.c ---- */

/* Sets the environment of the command `words`, before fork_child(). */
void ask_for_jit_names(struct child *child, char **words, const struct shared_options *shared);

/* Warns if the command may have failed because of what was set. */
void explain_node_failure(int exit_status, const struct shared_options *shared);

/* ---- jit_writers.c ---- */

/* What a runtime finds in its environment if it writes files only because we asked. */
struct jit_request {
    char recorder[sizeof "UNSPOOL_RECORDER=2147483647"];
    char node_options[sizeof "--perf-basic-prof-only-functions  --interpreted-frames-native-stack"];
    const char *dotnet_setting; /* NAME=VALUE, or NULL. */
};

struct caused_files {
    bool v8_map, v8_logs, of_dotnet;
};

/* Which of a process's files it would not write but for `request`. None if it has ended. */
struct caused_files files_caused_in(pid_t pid, const struct jit_request *request);

/* Whether node's options turn a perf map or a jitdump on or off. */
bool has_perf_option(const char *options);

/* ---- jit_files.c ---- */

/* Prepares to remove the files, and keeps `request`. Returns false, with errno, if it cannot. */
bool expect_jit_files(const struct jit_request *request);

/* These do nothing unless files are expected. */

/* Comes before release_child(). */
void watch_jit_files(void);
/* Comes once the names have been read. With `keeps_names`, a later reading still needs them. */
void clear_jit_files(bool keeps_names);
/* After that: whether a node was seen to write names because we asked. */
bool has_node_run(void);

#endif
