/*
 * Where a process's perf map or jitdump is. In a live recording it is kept within reach, as its
 * runtime may delete it and its container may go.
 */
#ifndef UNSPOOL_PROFILE_JIT_LOG_FILES_H
#define UNSPOOL_PROFILE_JIT_LOG_FILES_H

#include "profile/jit_logs.h"

/* The pid may be another process's by now, which is unlikely to have memory at the same address. */
bool us_is_writer_running(const struct jit_logs *logs, const struct jit_log *log);

/*
 * Sets the log's path: where the file is, or else the recorded path, where it may yet appear. With
 * `may_hold`, it keeps the folder of a container. Sets `path.failed` if memory runs out.
 */
void us_find_log_file(const struct jit_logs *logs, struct jit_log *log, bool may_hold);

/* Readies the log's file for reading, and returns whether it exists. */
bool us_reach_log_file(struct jit_log *log, bool may_hold);

static inline bool log_holds_descriptor(const struct jit_log *log)
{
    return log->held_file >= 0 || log->held_folder >= 0;
}

void us_release_log_file(struct jit_log *log);

#endif
