/* All that is known of this process. There is one, between the first open and the last close. */
#ifndef UNSPOOL_CAPTURE_SELF_SELF_H
#define UNSPOOL_CAPTURE_SELF_SELF_H

#include "base/map.h"
#include "capture/self/libraries.h"
#include "capture/self/shared_steps.h"
#include "jit/activations.h"
#include "unwind/walker.h"

enum {
    MOST_WORKSPACES = 1024,
    WORKSPACE_ROWS = 4,
    BUILD_ID_HINTS = 256,
};

/* Where the code is. One that is published never changes. */
struct code_map {
    unspool_space *registered;
    unspool_space *found; /* Libraries, and the code that runtimes have announced. */
};

/* What a walk needs beyond the shared steps. It has one to itself, and only if it needs it. */
struct workspace {
    _Atomic(const void *) thread;         /* NULL while it is free. */
    _Atomic(const struct code_map *) map; /* Which is not freed meanwhile. */
    unspool_walker walker;
    unspool_registers registers;
    struct cached_row rows[WORKSPACE_ROWS];
    struct library_view view;
    struct region region;
};

struct self {
    uint64_t address_mask;
    uintptr_t main_stack_top;
    struct marks marks;
    _Atomic(struct code_map *) map;
    /* For the shared steps. A walk reads them first; a change of the map replaces them last. */
    _Atomic uint64_t native_salt, registered_salt;
    atomic_bool has_walked;
    atomic_size_t used_workspaces;

    /* The lock guards these. */
    unspool_self_options options;
    size_t open_count;
    unspool_locator *own_locator;
    VEC(struct code_map *) retired;
    struct dict symbolizers, names;

    /* Most pages of these are never touched. */
    _Atomic uint32_t build_id_offsets[BUILD_ID_HINTS]; /* From a library's header. Only hints. */
    struct workspace workspaces[MOST_WORKSPACES];
    struct shared_steps steps;
};

extern _Atomic(struct self *) us_self;

static inline struct self *current_self(void)
{
    return atomic_load_explicit(&us_self, memory_order_acquire);
}

/* ---- self.c ---- */

/* Takes the lock, unless backtraces are not set up. */
struct self *us_self_lock(unspool_error *error);
void us_self_unlock(void);

/* With the lock held. NULL if memory ran out. */
unspool_locator *us_self_locator(struct self *self);

/* ---- code_maps.c ---- */

/* Signal-safe. NULL if all are in use. */
struct workspace *us_claim_workspace(struct self *self);
void us_release_workspace(struct workspace *workspace);

/* The newest map, which lasts until the next call or the release. Signal-safe. */
const struct code_map *us_pin_map(struct self *self, struct workspace *workspace);

/* With the lock held: publishes a map with a copy of this space. */
bool us_publish_found(struct self *self, const unspool_space *found, unspool_error *error);

void us_free_maps(struct self *self);
void us_release_other_threads(struct self *self);

/* ---- regions.c ---- */

struct found_region {
    const struct region *region; /* NULL for unknown memory. It lasts until the next search. */
    const char *path;            /* Of a library. */
    uint64_t identity;           /* Of one that can be unloaded, to add to the salt; or else 0. */
    bool is_registered;
    bool can_be_cached;
};

/* These are signal-safe. */
struct found_region us_find_region(struct self *self, struct workspace *workspace,
                                   uint64_t address);

/* Most likely the identity of the library here, and never one that is not loaded; or else 0. */
uint64_t us_guess_identity(const struct self *self, uint64_t address, bool may_be_wild);

/* ---- announced.c and names.c ---- */

/* Adds what runtimes have announced to a space that has the libraries. False if memory ran out. */
bool us_add_announced_code(const struct self *self, unspool_space *space);

void us_free_symbolizers(struct self *self);

#endif
