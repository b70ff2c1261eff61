/* Finding a recorded process's perf map and jitdumps, and replaying them into its address space. */
#ifndef UNSPOOL_PROFILE_JIT_LOGS_H
#define UNSPOOL_PROFILE_JIT_LOGS_H

#include "profile/binaries.h"
#include "profile/guests.h"

/* Frames point into the logs, so those last as long as the recording. */
struct jit_logs {
    struct binaries *binaries;
    struct jit_log *newest;
    struct guests guests;
    uint64_t turn; /* A log of a live recording is read again once in each. */
};

/* A process's part. A zeroed one has no generated code. */
struct process_jit {
    uint64_t code_address; /* In some mapping of code that no binary describes. */
    struct jit_log *map, *dumps;
};

/* These return false if memory ran out. */
bool us_add_jitdump(struct jit_logs *logs, struct process_jit *jit,
                    const struct mapping_change *marker, uint64_t time);
bool us_replay_jit_logs(struct jit_logs *logs, struct process_jit *jit, int32_t pid, uint64_t time,
                        unspool_space *space);

void us_jit_logs_free(struct jit_logs *logs);

#endif
