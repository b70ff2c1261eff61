/* The command that is recorded, and the signals that end a recording. */
#ifndef UNSPOOL_CLI_SAMPLING_CHILD_H
#define UNSPOOL_CLI_SAMPLING_CHILD_H

#include <sys/types.h>

#include <unspool/sampler.h>

#include "cli.h"

enum {
    MOST_CHILD_VARIABLES = 16,
    EXIT_BY_SIGNAL = 128, /* Plus its number, as in a shell. */
};

/* The command's process. It waits before its exec, so that sampling can be set up. */
struct child {
    pid_t pid; /* 0 if there is no command. */
    const char *name;
    int channel;
    void (*prepare)(void *context); /* If set, the child calls this first. */
    void *context;
    char *variables[MOST_CHILD_VARIABLES]; /* NAME=VALUE, until it is forked. */
    size_t variable_count;
    bool lacks_variable; /* Memory ran out. */
};

/* These change its environment, not ours. If memory runs out, the later fork_child() fails. */

void set_child_variable(struct child *child, const char *name, const char *value);
/* For a list such as LD_PRELOAD: puts `item` before whatever the user has there. */
void prepend_to_child_variable(struct child *child, const char *name, const char *item,
                               const char *separator);

/* With `keeps_stdout_clear`, its output goes to stderr. Returns false after printing why. */
bool fork_child(struct child *child, char **words, bool keeps_stdout_clear);

/*
 * Gives it some more variables, up to a NULL. Returns 0, or the exit status after printing why the
 * command could not be run.
 */
int release_child(struct child *child, const char *const *variables);

/*
 * Waits for it, unless it outlives the recording. Returns `our_status` if that is a failure, or
 * else its own, as a shell would give it. If an interruption has killed it, that kills us too.
 */
int finish_child(struct child *child, int our_status);

/*
 * Until this is given NULL, the sampler stops when the child exits or the user interrupts. A third
 * interruption calls `give_up`, which must end the program.
 */
void stop_on_signals(unspool_sampler *sampler, const struct child *child, void (*give_up)(int));

#endif
