/*
 * Finding a process's perf map or jitdump. A live recording holds the file and its folder open, as
 * the runtime may delete the file, and its container may go.
 */
#ifndef UNSPOOL_PROFILE_JIT_LOG_FILES_H
#define UNSPOOL_PROFILE_JIT_LOG_FILES_H

#include "profile/jit_logs.h"
#include "profile/source.h"

/* Whether the recording comes through a pipe, so that its logs may still grow. */
static inline bool logs_are_live(const struct jit_logs *logs)
{
    return !logs->binaries->source->total_size;
}

/* NULL if the recording has none. */
static inline const struct stored_log *stored_copy_of(const struct jit_logs *logs,
                                                      const struct jit_log *log)
{
    return us_find_stored_log(logs->binaries->source->stored_names, log->pid, log->binary->path);
}

/* Whether the log's process still runs. A process that reuses its pid lacks its `address`. */
bool us_is_writer_running(const struct jit_logs *logs, const struct jit_log *log);

/*
 * Sets the log's path: where the file is, or else the recorded path, where it may yet appear. Sets
 * `path.failed` if memory runs out.
 */
void us_find_log_file(struct jit_logs *logs, struct jit_log *log);

/* Readies the log's file for reading, and returns whether it exists. */
bool us_reach_log_file(struct jit_logs *logs, struct jit_log *log);

/* Closes the descriptors that the two functions above may have kept. */
void us_release_log_file(struct jit_logs *logs, struct jit_log *log);

#endif
