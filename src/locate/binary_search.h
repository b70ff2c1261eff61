/* What the files behind us_find_binary() share. */
#ifndef UNSPOOL_LOCATE_BINARY_SEARCH_H
#define UNSPOOL_LOCATE_BINARY_SEARCH_H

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

/* ---- binary_paths.c ---- */

void us_try_binary_paths(struct binary_search *binary);
void us_try_debug_file_paths(struct binary_search *binary);
void us_try_vdso_paths(struct binary_search *binary);

/* ---- binary_checks.c ---- */

/* The `find_fault` of a binary_search. */
const char *us_find_fault_in_binary(struct search *search, struct object *file);

/* For a file that passed with no proof: fills in `doubt` if it may yet be the wrong one. */
void us_doubt_binary(const struct wanted_binary *wanted, const struct object *file,
                     unspool_error *doubt);

bool us_has_inode(const char *path, uint64_t inode);

#endif
