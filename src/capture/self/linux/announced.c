/* The code of runtimes that know nothing of us: from their perf map, and the GDB JIT interface. */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "capture/self/memory.h"
#include "capture/self/self.h"
#include "jit/perf_map.h"
#include "object/elf/elf.h"

enum {
    MOST_OBJECTS = 1 << 20,
    LARGEST_OBJECT = 1 << 30,
    MOST_ATTEMPTS = 4,
};

/* As GDB's manual declares them, in "JIT Declarations". */
struct jit_descriptor {
    uint32_t version, action;
    uintptr_t relevant_entry, first_entry;
};

struct jit_entry {
    uintptr_t next, previous, object;
    uint64_t object_size;
};

static bool add_perf_map(unspool_space *space, struct warner warner)
{
    char path[64];
    (void)snprintf(path, sizeof path, "/tmp/perf-%d.map", (int)getpid());
    struct jit_file file = {.path = path, .warner = warner};
    struct jit_changes changes = {0};
    bool is_whole = us_read_perf_map(&file, true, &changes);
    for (size_t i = 0; i < changes.list.count; i++)
        is_whole = is_whole && us_apply_jit_change(space, &changes.list.items[i], NULL, 0);
    us_free_jit_changes(&changes);
    return is_whole;
}

static bool map_object(unspool_module *module, unspool_space *space)
{
    const struct object *object = module->binary;
    unspool_module_prepare(module);
    for (size_t i = 0; i < object->sections.count; i++) {
        const struct section *section = &object->sections.items[i];
        struct region region = {section->link_address, section->link_address + section->size,
                                .module = module};
        if (section->executable && region.start && region.start < region.end &&
            !us_space_add(space, LAYER_CODE, &region, NULL))
            return false;
    }
    return true;
}

/* Returns false if memory ran out. An object that cannot be read is left out. */
static bool add_object(const struct jit_entry *entry, unspool_space *space, struct warner warner)
{
    if (entry->object_size > LARGEST_OBJECT)
        return true;
    struct arena arena = {0};
    struct bytes image = {us_arena_alloc(&arena, (size_t)entry->object_size),
                          (size_t)entry->object_size};
    unspool_error error = {.status = image.data ? UNSPOOL_OK : UNSPOOL_ERROR_MEMORY};
    struct object *object =
        image.data && us_probe_and_copy(entry->object, (void *)image.data, image.size)
            ? us_object_from_image("an object of the GDB JIT interface", image, warner, &error)
            : NULL;
    if (!object) {
        us_arena_free(&arena);
        if (error.status && error.status != UNSPOOL_ERROR_MEMORY)
            us_warn(&warner, "%s", error.message);
        return error.status != UNSPOOL_ERROR_MEMORY;
    }
    object->image_memory = arena;
    object->is_generated = true;
    unspool_module *module = us_module_new(object, NULL, NULL);
    bool is_whole = module && map_object(module, space);
    unspool_module_close(module);
    return is_whole;
}

/* The runtime's own lock guards the list, so it is read with care, and again if it has changed. */
static bool add_objects(uint64_t address, unspool_space *space, struct warner warner)
{
    struct jit_descriptor before, after = {0};
    for (int attempt = 0; attempt < MOST_ATTEMPTS; attempt++) {
        if (!us_probe_and_copy(address, &before, sizeof before) || before.version != 1 ||
            memcmp(&before, &after, sizeof before) == 0)
            break;
        after = before;
        struct jit_entry entry = {.next = before.first_entry};
        for (uintptr_t count = 0, previous = 0; count < MOST_OBJECTS; count++) {
            uintptr_t current = entry.next;
            if (!us_probe_and_copy(current, &entry, sizeof entry) ||
                (previous && entry.previous != previous))
                break;
            if (!add_object(&entry, space, warner))
                return false;
            previous = current;
        }
    }
    return true;
}

bool us_add_announced_code(const struct self *self, unspool_space *space)
{
    struct warner warner = {self->options.warn, self->options.warn_context};
    if (!add_perf_map(space, warner))
        return false;
    /* Each runtime has a descriptor of its own, which it need not export. */
    const unspool_module *last = NULL;
    for (uint64_t next = 0;;) {
        const struct region *region = us_space_region_from(space, LAYER_MAPPINGS, next);
        if (!region)
            return true;
        next = region->end;
        uint64_t link_address =
            region->module == last
                ? 0
                : us_elf_find_symbol(region->module->binary, "__jit_debug_descriptor");
        last = region->module;
        if (link_address && !add_objects(link_address + region->load_bias, space, warner))
            return false;
    }
}
