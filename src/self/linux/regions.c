/* What lies at an address now, though libraries have come and gone since the map was made. */
#include <dlfcn.h>
#include <link.h>

#include "self/memory.h"
#include "self/self.h"

enum {
    COMPARED_ID_SIZE = 8, /* lld's shortest. */
};

/* The ELF header of the library at an address, or 0. The one call that takes no loader's lock. */
static uint64_t ask_loader(uint64_t address, const struct link_map **link)
{
#ifdef DLFO_EH_SEGMENT_TYPE
    struct dl_find_object found;
    if (address <= UINTPTR_MAX && _dl_find_object((void *)pointer_to(address), &found) == 0) {
        *link = found.dlfo_link_map;
        return (uintptr_t)found.dlfo_map_start;
    }
#else
    (void)address;
#endif
    *link = NULL;
    return 0;
}

/* Hashes the build id too, as the loader reuses a closed library's addresses and link map. */
static uint64_t identity_of(uint64_t header, uint64_t id_address)
{
    uint64_t id;
    us_copy_readable(id_address, &id, sizeof id);
    return hash_mix(hash_mix(header) ^ id) | 1;
}

static size_t hint_of(uint64_t header)
{
    return hash_mix(header) % BUILD_ID_HINTS;
}

uint64_t us_guess_identity(const struct host *host, uint64_t address, bool may_be_wild)
{
    const struct link_map *link;
    uint64_t header = ask_loader(address, &link);
    uint32_t offset = header ? atomic_load_explicit(&host->build_id_offsets[hint_of(header)],
                                                    memory_order_relaxed)
                             : 0;
    /* dlclose() unmaps a library just before it stops reporting it. No live frame lies there. */
    bool is_sure = !may_be_wild && offset <= PROBED_PAGE - COMPARED_ID_SIZE;
    if (!offset || (!is_sure && !us_is_readable(header + offset, COMPARED_ID_SIZE)))
        return 0;
    return identity_of(header, header + offset);
}

static UNSANITIZED const char *name_of(const struct link_map *link)
{
    return link->l_name;
}

static uint64_t header_of(const struct region *region)
{
    const struct segment *first = region->module->binary->segments.items;
    return region->load_bias + first->link_address - first->file_offset;
}

/* `known` is what the map has there, or NULL. */
static struct found_region find_library(struct self *self, struct workspace *workspace,
                                        const struct region *known, uint64_t address)
{
    const struct link_map *link;
    uint64_t header = ask_loader(address, &link);
    header = header || !known ? header : header_of(known);
    struct library_view *view = &workspace->room.view;
    if (!header || !us_view_library(view, header) ||
        !us_object_is_code(&view->object, address - view->load_bias))
        return (struct found_region){0};

    struct bytes id = view->object.build_id;
    bool is_known =
        known && header_of(known) == header && bytes_equal(known->module->binary->build_id, id);
    workspace->region = (struct region){.load_bias = view->load_bias, .module = &view->module};
    struct found_region found = {
        .region = is_known && id.size ? known : &workspace->region,
        .path = link       ? name_of(link)
                : is_known ? known->module->binary->path
                           : "",
        .can_be_cached = link && id.size >= COMPARED_ID_SIZE,
    };
    if (found.can_be_cached) {
        found.identity = identity_of(header, (uintptr_t)id.data);
        atomic_store_explicit(&self->host.build_id_offsets[hint_of(header)],
                              (uint32_t)((uintptr_t)id.data - header), memory_order_relaxed);
    }
    return found;
}

struct found_region us_find_region(struct self *self, struct workspace *workspace, uint64_t address)
{
    const struct code_map *map = us_pin_map(self, workspace);
    const struct region *region = us_space_region(registered_code(self, map), address);
    if (region)
        return (struct found_region){region, "", 0, true, true};
    region = us_space_region(map->found, address);
    if (region && region->tag == &us_permanent)
        return (struct found_region){region, region->module->binary->path, 0, false, true};

    bool is_announced = region && (region->code || region->module->binary->is_generated);
    struct found_region library =
        find_library(self, workspace, is_announced ? NULL : region, address);
    return library.region || !is_announced ? library
                                           : (struct found_region){region, "", 0, false, true};
}

void us_copy_library_path(struct found_region found, bool is_shown, char *path, size_t capacity)
{
    us_copy_text(path, capacity, found.path);
    if (is_shown)
        us_resolve_program(path, path, capacity);
}

bool us_is_in_library(const struct self *self, uint64_t address)
{
    return us_guess_identity(&self->host, address, true) != 0;
}
