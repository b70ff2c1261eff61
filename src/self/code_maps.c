/*
 * Changing the map of code under walks that take no lock. A change publishes a copy, which shares
 * all but one path with the old map. That is freed once no workspace points at it.
 */
#include <stdlib.h>

#include "self/self.h"

struct workspace *us_claim_workspace(struct self *self)
{
    for (size_t i = 0; i < MOST_WORKSPACES; i++) {
        struct workspace *workspace = &self->workspaces[i];
        const void *nobody = NULL;
        if (!atomic_compare_exchange_strong(&workspace->thread, &nobody, this_thread()))
            continue;
        raise_to(&self->used_workspaces, i + 1);
        return workspace;
    }
    return NULL;
}

void us_release_workspace(struct workspace *workspace)
{
    atomic_store_explicit(&workspace->map, NULL, memory_order_release);
    atomic_store_explicit(&workspace->thread, NULL, memory_order_release);
}

const struct code_map *us_pin_map(struct self *self, struct workspace *workspace)
{
    const struct code_map *pinned = atomic_load_explicit(&workspace->map, memory_order_relaxed);
    for (const struct code_map *newest; (newest = atomic_load(&self->map)) != pinned;) {
        pinned = newest;
        atomic_store(&workspace->map, pinned);
    }
    return pinned;
}

/* The lender's workspace is never released, so that its map lasts. */
void us_self_borrow_code(struct self *self, struct self *lender)
{
    self->borrowed_code = NULL;
    struct workspace *workspace = lender ? us_claim_workspace(lender) : NULL;
    if (workspace)
        self->borrowed_code = us_pin_map(lender, workspace)->registered;
    renew_salt(&self->native_salt);
    renew_salt(&self->registered_salt);
}

/* In the child of a fork, where the other threads stopped in the middle of anything. */
void us_release_other_threads(struct self *self)
{
    for (size_t i = 0; i < atomic_load(&self->used_workspaces); i++) {
        struct workspace *workspace = &self->workspaces[i];
        const void *thread = atomic_load(&workspace->thread);
        if (thread && thread != this_thread())
            memset(workspace, 0, sizeof *workspace);
    }
}

static void free_map(struct code_map *map)
{
    if (map) {
        unspool_space_free(map->registered);
        unspool_space_free(map->found);
    }
    free(map);
}

static bool is_pinned(struct self *self, const struct code_map *map)
{
    for (size_t i = 0; i < atomic_load(&self->used_workspaces); i++) {
        if (atomic_load(&self->workspaces[i].map) == map)
            return true;
    }
    return false;
}

static void free_retired_maps(struct self *self)
{
    size_t kept = 0;
    for (size_t i = 0; i < self->retired.count; i++) {
        struct code_map *map = self->retired.items[i];
        if (is_pinned(self, map))
            self->retired.items[kept++] = map;
        else
            free_map(map);
    }
    self->retired.count = kept;
}

void us_free_maps(struct self *self)
{
    free_retired_maps(self);
    free(self->retired.items);
    free_map(atomic_load(&self->map));
}

/* Takes all the memory that publishing needs, so that nothing can fail after a change is made. */
static struct code_map *draft_map(struct self *self, unspool_error *error)
{
    const struct code_map *now = atomic_load(&self->map);
    struct code_map *map = vec_reserve(&self->retired, 1) ? calloc(1, sizeof *map) : NULL;
    if (map) {
        map->registered = now ? unspool_space_copy(now->registered, NULL) : unspool_space_new(NULL);
        map->found = now ? unspool_space_copy(now->found, NULL) : unspool_space_new(NULL);
        if (map->registered && map->found)
            return map;
    }
    free_map(map);
    us_fail_memory(error);
    return NULL;
}

static void publish(struct self *self, struct code_map *map)
{
    struct code_map *old = atomic_exchange(&self->map, map);
    if (old)
        self->retired.items[self->retired.count++] = old;
    free_retired_maps(self);
}

bool us_publish_found(struct self *self, const unspool_space *found, unspool_error *error)
{
    struct code_map *map = draft_map(self, error);
    if (!map)
        return false;
    unspool_space_free(map->found);
    map->found = unspool_space_copy(found, error);
    if (!map->found) {
        free_map(map);
        return false;
    }
    publish(self, map);
    renew_salt(&self->native_salt);
    renew_salt(&self->registered_salt);
    return true;
}

static bool has_code_in(const unspool_space *space, uint64_t start, uint64_t end)
{
    return us_space_overlap(space, LAYER_MAPPINGS, start, end - 1) ||
           us_space_overlap(space, LAYER_CODE, start, end - 1);
}

/* Adds `code`, or with NULL removes the range. */
static bool change_code(const unspool_code *code, uint64_t start, uint64_t end,
                        unspool_error *error)
{
    struct self *self = us_self_lock(error);
    if (!self)
        return false;
    struct code_map *map = draft_map(self, error);
    bool hides_native =
        map && code && (has_code_in(map->found, start, end) || us_is_in_library(self, start));
    bool drops_code = map && has_code_in(map->registered, start, end);
    bool is_changed = map && (code ? unspool_space_add_code(map->registered, code, error)
                                   : unspool_space_remove_code(map->registered, start, end, error));
    if (is_changed)
        publish(self, map);
    else
        free_map(map);
    if (hides_native)
        renew_salt(&self->native_salt);
    if (drops_code)
        renew_salt(&self->registered_salt);
    us_self_unlock();
    return is_changed;
}

bool unspool_self_add_code(const unspool_code *given, unspool_error *error)
{
    unspool_code code;
    if (!us_read_options(&code, sizeof code, given, error))
        return false;
    code.size = sizeof code;
    return change_code(&code, code.start, code.end, error);
}

bool unspool_self_remove_code(uint64_t start, uint64_t end, unspool_error *error)
{
    return change_code(NULL, start, end, error);
}
