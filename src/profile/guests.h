/*
 * Narrowing a profile to guests: wasm modules that the user has chosen. Wasmtime's JIT logs list
 * functions, but do not say which module each belongs to.
 */
#ifndef UNSPOOL_PROFILE_GUESTS_H
#define UNSPOOL_PROFILE_GUESTS_H

#include "jit/jit_file.h"
#include "object/module.h"

struct batch;

/* With no guests, as when this is zeroed, the profile is not narrowed. */
struct guests {
    size_t count;
    const unspool_module *const *modules;
    bool *are_found;
};

/* On failure, free the guests all the same. */
bool us_guests_init(struct guests *guests, const unspool_module *const *modules, size_t count,
                    unspool_error *error);

/* Whether a log may be Wasmtime's. */
bool us_may_list_guests(const struct jit_changes *log);

/*
 * Marks the guests' functions among a log's entries from `first` on. Returns where to go on once
 * the log has grown.
 */
size_t us_mark_guests(struct guests *guests, const struct jit_changes *log, size_t first);

/*
 * Keeps only the marked frames, and the samples that have any. The samples then no longer line up
 * with the batch's `source_data`, so the sink must not read that.
 */
void us_narrow_to_guests(struct batch *batch);

void us_warn_of_absent_guests(const struct guests *guests, const struct warner *warner);
void us_guests_free(struct guests *guests);

#endif
