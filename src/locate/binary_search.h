/* What the files behind us_find_binary() share. */
#ifndef UNSPOOL_LOCATE_BINARY_SEARCH_H
#define UNSPOOL_LOCATE_BINARY_SEARCH_H

#include "base/file_watch.h"
#include "locate/binaries.h"
#include "locate/locator.h"

struct binary_search {
    struct search search; /* First, so that its check can reach the rest. */
    const struct wanted_binary *wanted;
    bool wants_debug_file;
    bool has_met_debug_file;    /* Where the binary was expected. */
    struct placement placement; /* Of the file that was found. */
};

/* Whether a file can be proved to be the right build. */
static inline bool has_proof(const struct wanted_binary *wanted)
{
    return wanted->evidence.build_id.size || wanted->system == SYSTEM_WINDOWS;
}

/* Whether the caller says where the binary was loaded, and does not just ask for a file. */
static inline bool is_placed(const struct wanted_binary *wanted)
{
    return wanted->mapping.end || wanted->base || wanted->loaded;
}

static inline bool has_inode(const struct wanted_binary *wanted, const char *path)
{
    struct file_status status;
    return wanted->evidence.inode && us_guarded_status(&wanted->guard, path, &status) &&
           status.inode == wanted->evidence.inode;
}

static inline bool is_at_own_path(const struct wanted_binary *wanted, const struct object *file)
{
    return file->mapped_file.size && strcmp(file->path, wanted->path) == 0;
}

/* ---- binary_paths.c ---- */

void us_try_binary_paths(struct binary_search *binary);
void us_try_debug_file_paths(struct binary_search *binary);
void us_try_vdso_paths(struct binary_search *binary);

/* ---- binary_checks.c ---- */

/* The `find_fault` of a binary_search. */
const char *us_find_fault_in_binary(struct search *search, struct object *file);

/* ---- binary_changes.c ---- */

/* For a recording with no build id: why the file cannot be the one that ran, or NULL. */
const char *us_find_change(const struct wanted_binary *wanted, const struct object *file);

/* For a file that passed: fills in `doubt` if it may yet be the wrong one. */
void us_doubt_binary(const struct wanted_binary *wanted, const struct object *file,
                     unspool_error *doubt);

/* Of the file that was found, or of none. It is known only where `found_binary` has one. */
struct fingerprint us_take_fingerprint(const struct wanted_binary *wanted,
                                       const struct object *file);

#endif
