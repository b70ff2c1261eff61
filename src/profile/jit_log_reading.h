/* Reading what is new in a perf map, a jitdump, or a stored copy of one. */
#ifndef UNSPOOL_PROFILE_JIT_LOG_READING_H
#define UNSPOOL_PROFILE_JIT_LOG_READING_H

#include "profile/jit_logs.h"

/*
 * Adds the log's new entries to its changes. Without `must_read`, a file is read once for each
 * batch of a live source, and only once for any other. Returns false if memory ran out.
 */
bool us_refresh_log(struct jit_logs *logs, struct jit_log *log, bool must_read);

/* Whether the runtime may still have entries from before `time` in its buffer. */
bool us_is_log_behind(const struct jit_log *log, uint64_t time);

#endif
