/*
 * The modules that a reader keeps from one dump for the next. Each dump still seeks and checks its
 * own files, and is spared reading their tables and debug info again.
 */
#ifndef UNSPOOL_THREADS_SHARED_MODULES_H
#define UNSPOOL_THREADS_SHARED_MODULES_H

#include <unspool/symbolize.h>

#include "base/map.h"
#include "base/vec.h"

struct shared_module {
    uint64_t last_use; /* First, as the key for sorting. */
    unspool_module *module;
    unspool_symbolizer *symbolizer; /* NULL until a frame needs it. */
};

/* A zeroed one is empty. */
struct shared_modules {
    VEC(struct shared_module) list;
    uint64_t use_count;
    struct dict unpacked; /* The stamps of .sym.gz files, by the build id that each served. */
    struct dict warnings; /* Of missing files, which are given once. */
};

/*
 * Takes over a module, which may be NULL, and gives the one to use in its place: an earlier one of
 * the same file, or else itself. The caller closes that.
 */
unspool_module *us_share_module(struct shared_modules *shared, unspool_module *module);

/*
 * A gzipped symbol file is unpacked whole even to check its id, so one that stood in for a binary
 * is not sought again. The caller closes the result, which may be NULL.
 */
void us_note_unpacked(struct shared_modules *shared, struct bytes build_id,
                      const unspool_module *module);
unspool_module *us_find_unpacked(struct shared_modules *shared, struct bytes build_id,
                                 unspool_arch arch);

/* NULL if the module is not shared. The result lasts until another is. */
struct shared_module *us_shared_module(const struct shared_modules *shared,
                                       const unspool_module *module);

/* Drops the least recently used that are past the budget. No result may be using their names. */
void us_trim_shared_modules(struct shared_modules *shared);

bool us_is_new_warning(struct shared_modules *shared, const char *warning);

void us_free_shared_modules(struct shared_modules *shared);

#endif
