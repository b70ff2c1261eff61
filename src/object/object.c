/* Making, measuring and closing an object. */
#include "object/object.h"

#include <stdlib.h>

#include "base/words.h"

struct object *us_object_new(const char *name, struct warner warner, unspool_error *error)
{
    struct object *object = calloc(1, sizeof *object);
    if (object) {
        object->warner = warner;
        object->path = us_arena_string(&object->arena, name, strlen(name));
        if (object->path)
            return object;
    }
    free(object);
    us_fail_memory(error);
    return NULL;
}

static bool add_loose_section(struct object *object, const unspool_section *given)
{
    struct section section = {
        .name = us_arena_string(&object->arena, given->name, strlen(given->name)),
        .link_address = given->link_address,
        .size = given->data_size,
        .stored = {given->data, given->data ? given->data_size : 0},
        .executable = string_begins_with(given->name, ".text"),
    };
    struct segment segment = {
        .link_address = section.link_address,
        .memory_size = section.size,
        .file_offset = section.link_address,
        .contents = section.stored,
        .executable = section.executable,
    };
    bool is_loaded = section.executable || section.link_address;
    return section.name && vec_push(&object->sections, section) &&
           (!is_loaded || vec_push(&object->segments, segment));
}

struct object *us_object_from_sections(const char *name, unspool_arch arch,
                                       const unspool_section *sections, size_t count,
                                       struct warner warner, unspool_error *error)
{
    struct object *object = us_object_new(name, warner, error);
    if (!object)
        return NULL;
    object->arch = arch;
    object->address_size = arch == UNSPOOL_ARCH_X86 || arch == UNSPOOL_ARCH_ARM ? 4 : 8;
    for (size_t i = 0; i < count; i++) {
        if (!add_loose_section(object, &sections[i])) {
            us_object_close(object);
            us_fail_memory(error);
            return NULL;
        }
    }
    return object;
}

void us_object_close(struct object *object)
{
    if (!object)
        return;
    unspool_error change;
    if (!object->is_change_reported && !us_file_is_intact(&object->watch, &change))
        us_warn(&object->warner, "%s, so names and frames from it may be wrong", change.message);
    us_file_watch_free(&object->watch);
    if (object->format && object->format->release)
        object->format->release(object);
    for (size_t i = 0; i < object->sections.count; i++)
        free((void *)object->sections.items[i].plain.data);
    free(object->sections.items);
    free(object->segments.items);
    us_arena_free(&object->arena);
    us_arena_free(&object->image_memory);
    us_file_unmap(object->mapped_file);
    free(object);
}

size_t us_object_size(const struct object *object)
{
    if (!object)
        return 0;
    return sizeof *object + arena_size(&object->arena) + arena_size(&object->image_memory) +
           us_file_heap_size(object->mapped_file) + vec_size(&object->segments) +
           vec_size(&object->sections) + heap_count_get(&object->unpacked_size) +
           (object->format && object->format->heap_size ? object->format->heap_size(object) : 0);
}

void us_object_charge(struct object *object, struct heap_count *owner_size)
{
    heap_count_add(owner_size, us_object_size(object));
    if (object)
        object->owner_size = owner_size;
}

void us_object_lacks_memory(const struct object *object, const char *purpose)
{
    us_warn(&object->warner, "%s: out of memory for %s", object->path, purpose);
}
