/*
 * Notices when a mapped file is overwritten, as `cp` does to its target. The mapping then shows the
 * new bytes, while all that was indexed describes the old ones. A file that is deleted, or replaced
 * by a rename, stays as it was mapped.
 */
#ifndef UNSPOOL_BASE_FILE_WATCH_H
#define UNSPOOL_BASE_FILE_WATCH_H

#include "base/error.h"
#include "base/guard.h"

/* A zeroed one watches nothing. */
struct file_watch {
    char *path;
    struct guard guard;
    struct file_status status;
    struct bytes front; /* Of the mapping: the headers, and so the build id. */
    uint64_t front_hash;
};

/* `contents` comes from us_file_map(). Returns false if memory ran out. */
bool us_file_watch(struct file_watch *watch, const char *path, struct bytes contents);

/* The same for a file that a guard has opened. */
bool us_file_watch_guarded(struct file_watch *watch, const struct guard *guard, const char *path,
                           const struct file_facts *facts, struct bytes contents);

/* Fails if the file has been overwritten. It costs one stat(). Thread-safe. */
bool us_file_is_intact(const struct file_watch *watch, unspool_error *error);

void us_file_watch_free(struct file_watch *watch);

#endif
