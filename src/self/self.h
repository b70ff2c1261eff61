/* All that is known of this process. There is one, between the first open and the last close. */
#ifndef UNSPOOL_SELF_SELF_H
#define UNSPOOL_SELF_SELF_H

#include "base/map.h"
#include "jit/activations.h"
#include "locate/binaries.h"
#include "self/shared_steps.h"
#include "unwind/walker.h"

#if defined(_WIN32)
#include "self/windows/host.h"
#else
#include "self/linux/host.h"
#endif

enum {
    MOST_WORKSPACES = 1024,
    WORKSPACE_ROWS = 4,
};

/* Where the code is. One that is published never changes. */
struct code_map {
    unspool_space *registered;
    unspool_space *found; /* Libraries, and the code that runtimes have announced. */
};

/* What a walk needs beyond the shared steps. A walk claims a workspace only when it needs one. */
struct workspace {
    _Atomic(const void *) thread;         /* NULL while it is free. */
    _Atomic(const struct code_map *) map; /* The map in use, which is not freed meanwhile. */
    unspool_walker walker;
    unspool_registers registers;
    struct cached_row rows[WORKSPACE_ROWS];
    struct host_room room;
    struct region region;
};

struct self {
    uint64_t address_mask;
    struct marks marks;
    _Atomic(struct code_map *) map;
    /* The salts of the shared steps. A walk reads them first; a new map replaces them last. */
    _Atomic uint64_t native_salt, registered_salt;
    atomic_bool has_walked;
    atomic_size_t used_workspaces;
    /* Only for a private one: whose registered code it sees in place of its own. */
    const unspool_space *borrowed_code;

    /* The lock guards these. */
    unspool_self_options options;
    size_t open_count;
    unspool_locator *own_locator;
    VEC(struct code_map *) retired;
    struct dict symbolizers, names;
    /* A pointer, so that a program that names no frame links no reader of debug info. */
    void (*free_symbolizer)(unspool_symbolizer *symbolizer);

    struct host host;
    /* Most pages of these are never touched. */
    struct workspace workspaces[MOST_WORKSPACES];
    struct shared_steps steps;
};

extern _Atomic(struct self *) us_self;

static inline struct self *current_self(void)
{
    return atomic_load_explicit(&us_self, memory_order_acquire);
}

static inline const unspool_space *registered_code(const struct self *self,
                                                   const struct code_map *map)
{
    return self->borrowed_code ? self->borrowed_code : map->registered;
}

/* ---- self.c ---- */

/* Does what only one kind of system needs, and publishes the first map. */
typedef bool set_up_fn(struct self *self, const void *context, unspool_error *error);

/* Only the first of nested calls goes on to `set_up`, with the lock held. */
bool us_self_open(const unspool_self_options *given, set_up_fn *set_up, const void *context,
                  unspool_error *error);

/* Makes one that current_self() does not give. It needs the lock. Returns NULL on failure. */
struct self *us_self_new(const unspool_self_options *options, set_up_fn *set_up,
                         const void *context, unspool_error *error);

/* Takes the lock, unless backtraces are not set up. */
struct self *us_self_lock(unspool_error *error);

/* With the lock held: us_find_binary(), for a binary that is loaded in this process. */
bool us_self_locate_file(struct self *self, struct wanted_binary wanted,
                         struct found_binary *found);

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

/*
 * From now on the private `self` sees the code that `lender` has registered, or with NULL none.
 * Nothing may be walking `self`. Signal-safe.
 */
void us_self_borrow_code(struct self *self, struct self *lender);

/* ---- backtrace.c and names.c: the public functions, for any `self` ---- */

/* Gives `visit` each frame from that of `context` on, until it returns false. */
typedef bool frame_fn(void *visitor, const unspool_frame *frame);
unspool_end us_self_walk(struct self *self, const void *context, frame_fn *visit, void *visitor);

bool us_self_locate(struct self *self, const unspool_frame *frame, unspool_location *location);
void us_self_symbolize(struct self *self, const unspool_frame *frame, unsigned want,
                       unspool_source_frame *frames, size_t capacity, unspool_source_info *info);

/* ---- Each system has the rest ---- */

/* One for the crash handler, which the program's opens and closes do not affect. */
struct self *us_self_open_private(const unspool_self_options *options, unspool_error *error);

#if !defined(_WIN32)
bool us_self_refresh_private(struct self *self);

/* In a child that has one thread, and that no fork handler has run for: drops all locks. */
void us_self_note_lone_child(void);
#endif

void us_self_take_lock(void);
void us_self_unlock(void);

/*
 * These surround the use of a symbolizer outside the lock, and the first needs the lock. A fork
 * waits for the second, as the child could never finish an index that another thread had begun.
 */
void us_self_begin_naming(void);
void us_self_end_naming(void);

struct found_region {
    const struct region *region; /* NULL for unknown memory. It lasts until the next search. */
    const char *path;            /* Of a library, if it is at hand. */
    uint64_t identity;           /* Of one that can be unloaded, to add to the salt; or else 0. */
    bool is_registered;
    bool can_be_cached;
};

/* On Linux these are signal-safe. On Windows they may wait for a lock of the system's. */
struct found_region us_find_region(struct self *self, struct workspace *workspace,
                                   uint64_t address);
/* The path is for a user if `is_shown`, or else for us_open_library_file(). */
void us_copy_library_path(struct found_region found, bool is_shown, char *path, size_t capacity);

/* Whether cached steps of a library may lie here, though the map does not have it. */
bool us_is_in_library(const struct self *self, uint64_t address);

/* Seeks the file that a library was loaded from. Returns false if memory ran out. */
bool us_open_library_file(struct self *self, const char *path, const struct object *loaded,
                          struct found_binary *found);

#endif
