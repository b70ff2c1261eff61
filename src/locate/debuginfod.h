/* Fetching files by build id. libdebuginfod, and all that it needs, is loaded only if asked for. */
#ifndef UNSPOOL_LOCATE_DEBUGINFOD_H
#define UNSPOOL_LOCATE_DEBUGINFOD_H

#include "base/cursor.h"
#include "base/error.h"

enum debuginfod_file {
    DEBUGINFOD_DEBUG_INFO,
    DEBUGINFOD_EXECUTABLE,
};

/* `seconds` limits each fetch. Returns NULL on failure. */
struct debuginfod *us_debuginfod_load(uint64_t seconds, unspool_error *error);
void us_debuginfod_free(struct debuginfod *debuginfod);

/*
 * Gives a path in debuginfod's cache, which the caller frees. On NULL, `*failure` is the cause,
 * which may be us_out_of_memory, or NULL if the servers just lack the file. Thread-safe.
 */
char *us_debuginfod_fetch(struct debuginfod *debuginfod, enum debuginfod_file kind,
                          struct bytes build_id, const char **failure);

#endif
