/* perf-PID.map: a line "START SIZE NAME" for each function, in hexadecimal and with no time. */
#ifndef UNSPOOL_JIT_PERF_MAP_H
#define UNSPOOL_JIT_PERF_MAP_H

#include "jit/jit_file.h"

/* Appends its new lines, and if `is_finished` one with no end. Returns false if memory ran out. */
bool us_read_perf_map(struct jit_file *file, bool is_finished, struct jit_changes *changes);

/* As us_apply_jit_change(), for its entries from `first` on. */
bool us_apply_perf_map(unspool_space *space, const struct jit_changes *changes, size_t first,
                       const void *tag, uint64_t *used_size);

/* Adds all that the map has now. Returns false if memory ran out. */
bool us_add_perf_map(unspool_space *space, struct jit_file file);

/* Where a process has its map, given its /proc/PID/status. */
void us_add_perf_map_path(struct text *path, struct bytes status);

/*
 * For entries whose times say when the map did not have them yet. A runtime may write late, so only
 * those that replace code from an earlier time keep theirs. Returns false if memory ran out.
 */
bool us_settle_perf_map_times(struct jit_changes *changes);

#endif
