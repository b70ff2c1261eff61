/*
 * Holding all of a process's threads still. They are seized and interrupted, and get no signal, so
 * the kernel lets them go on as they were whenever and however the tracer ends.
 */
#ifndef UNSPOOL_THREADS_LINUX_TRACER_H
#define UNSPOOL_THREADS_LINUX_TRACER_H

#include "base/error.h"

enum tracee_state {
    TRACEE_STOPPING,
    TRACEE_STOPPED,
    TRACEE_STUCK, /* In the kernel, where it cannot be interrupted. */
    TRACEE_GONE,
};

struct tracee {
    int32_t tid;
    enum tracee_state state;
    int signal; /* One that it was about to take, and must still get. */
};

typedef bool while_stopped_fn(void *context, const struct tracee *tracees, size_t count,
                              unspool_error *error);

/* Calls `work` on the thread that may use ptrace on them. Returns false if either of them fails. */
bool us_while_stopped(int32_t pid, while_stopped_fn *work, void *context, unspool_error *error);

#endif
