/* Finding a section, and decompressing it on first use. */
#include <stdlib.h>

#include "base/words.h"
#include "object/object.h"

bool us_section_adopt_zdebug(struct object *object, struct section *section)
{
    if (!string_begins_with(section->name, ".zdebug_"))
        return true;
    struct cursor cursor = cursor_over(section->stored);
    if (bytes_equal(cursor_bytes(&cursor, 4), bytes_of_string("ZLIB"))) {
        section->size = __builtin_bswap64(cursor_u64(&cursor));
        section->stored = cursor_rest(&cursor);
        section->compression = COMPRESSION_ZLIB;
    }
    char *name = us_arena_string(&object->arena, section->name + 1, strnlen(section->name + 1, 64));
    if (name)
        name[0] = '.';
    section->name = name;
    return name != NULL;
}

struct section *us_object_section(const struct object *object, const char *name)
{
    for (size_t i = 0; object && i < object->sections.count; i++) {
        struct section *section = &object->sections.items[i];
        if (section->stored.size && strcmp(section->name, name) == 0)
            return section;
    }
    return NULL;
}

uint64_t us_room_to_unpack(const struct object *object)
{
    size_t limit = object->guard.memory_limit, used = heap_count_get(&object->unpacked_size);
    bool has_limit = limit && (object->guard.is_live || object->guard.user != TRUSTED_USER);
    return has_limit ? limit - MIN(limit, used) : UINT64_MAX;
}

struct bytes us_section_bytes(const struct object *object, struct section *section)
{
    if (!section)
        return (struct bytes){0};
    if (section->compression == COMPRESSION_NONE)
        return section->stored;
    if (once_begin(&section->unpacked)) {
        const char *failure = us_decompress_within(us_room_to_unpack(object), section->compression,
                                                   section->stored, section->size, &section->plain);
        if (failure)
            us_warn(&object->warner, "%s: cannot read %s: %s", object->path, section->name,
                    failure);
        heap_count_add((struct heap_count *)&object->unpacked_size, section->plain.size);
        if (object->owner_size)
            heap_count_add(object->owner_size, section->plain.size);
        us_once_end(&section->unpacked);
    }
    return section->plain;
}

void us_object_trim(struct object *object)
{
    size_t kept_size = 0;
    for (size_t i = 0; i < object->sections.count; i++) {
        struct section *section = &object->sections.items[i];
        if (!section->is_pinned) {
            free((void *)section->plain.data);
            section->plain = (struct bytes){0};
            once_reset(&section->unpacked);
        }
        kept_size += section->plain.size;
    }
    heap_count_set(&object->unpacked_size, kept_size);
}
