#include "jit/gdb_interface.h"

#include "object/elf/elf.h"
#include "object/module.h"

enum {
    MOST_OBJECTS = 1 << 20,
    LARGEST_OBJECT = 1 << 30,
    MOST_ATTEMPTS = 4,
};

struct jit_entry {
    uint64_t next, previous, object, object_size;
};

static bool copy(struct gdb_reader *reader, uint64_t address, void *out, size_t size)
{
    if (size > reader->bytes_left)
        return false;
    reader->bytes_left -= size;
    return reader->read(reader->read_context, address, out, size);
}

static bool map_object(unspool_module *module, unspool_space *space)
{
    const struct object *object = module->binary;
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

static bool add_object(struct gdb_reader *reader, const struct jit_entry *entry,
                       unspool_space *space)
{
    if (entry->object_size > MIN(LARGEST_OBJECT, reader->bytes_left))
        return true;
    struct arena arena = {0};
    struct bytes image = {us_arena_alloc(&arena, (size_t)entry->object_size),
                          (size_t)entry->object_size};
    unspool_error error = {.status = image.data ? UNSPOOL_OK : UNSPOOL_ERROR_NO_MEMORY};
    struct object *object =
        image.data && copy(reader, entry->object, (void *)image.data, image.size)
            ? us_object_from_image("an object of the GDB JIT interface", image, reader->warner,
                                   &error)
            : NULL;
    if (!object) {
        us_arena_free(&arena);
        if (error.status && error.status != UNSPOOL_ERROR_NO_MEMORY && !reader->has_warned) {
            us_warn(&reader->warner, "%s; all unreadable ones are left out", error.message);
            reader->has_warned = true;
        }
        return error.status != UNSPOOL_ERROR_NO_MEMORY;
    }
    object->image_memory = arena;
    object->is_generated = true;
    unspool_module *module = us_module_new(object, NULL, NULL);
    if (module && reader->prepares_modules)
        unspool_module_prepare(module);
    bool is_whole = module && map_object(module, space);
    unspool_module_close(module);
    return is_whole;
}

static bool read_entry(struct gdb_reader *reader, const struct object *runtime, uint64_t address,
                       struct jit_entry *entry)
{
    /* Three pointers and a 64-bit size, which 32-bit Arm aligns. */
    size_t word = runtime->address_size, padding = runtime->arch == UNSPOOL_ARCH_ARM ? 4 : 0;
    uint8_t bytes[sizeof *entry];
    struct cursor cursor = cursor_over((struct bytes){bytes, 3 * word + padding + 8});
    if (!copy(reader, address, bytes, cursor_left(&cursor)))
        return false;
    entry->next = cursor_uint(&cursor, word);
    entry->previous = cursor_uint(&cursor, word);
    entry->object = cursor_uint(&cursor, word);
    cursor_skip(&cursor, padding);
    entry->object_size = cursor_u64(&cursor);
    return true;
}

/* The runtime's own lock guards the list, so it is read with care, and again if it has changed. */
static bool add_objects(struct gdb_reader *reader, const struct object *runtime, uint64_t address,
                        unspool_space *space)
{
    size_t word = runtime->address_size;
    uint8_t descriptor[24] = {0}, earlier[sizeof descriptor] = {0};
    for (int attempt = 0; attempt < MOST_ATTEMPTS; attempt++) {
        struct cursor cursor = cursor_over((struct bytes){descriptor, 8 + 2 * word});
        if (!copy(reader, address, descriptor, cursor_left(&cursor)) || cursor_u32(&cursor) != 1 ||
            memcmp(descriptor, earlier, sizeof earlier) == 0)
            break;
        memcpy(earlier, descriptor, sizeof earlier);
        cursor_skip(&cursor, 4 + word);
        struct jit_entry entry = {.next = cursor_uint(&cursor, word)};
        for (uint64_t count = 0, previous = 0; count < MOST_OBJECTS; count++) {
            uint64_t current = entry.next;
            if (!read_entry(reader, runtime, current, &entry) ||
                (previous && entry.previous != previous))
                break;
            if (!add_object(reader, &entry, space))
                return false;
            previous = current;
        }
    }
    return true;
}

/* Each runtime has a descriptor of its own, which it need not export. */
static uint64_t find_descriptor(const struct object *binary)
{
#if UNSPOOL_WITH_ELF
    if (binary->format == &us_elf_format)
        return us_elf_find_symbol(binary, "__jit_debug_descriptor");
#endif
    (void)binary;
    return 0;
}

bool us_add_gdb_objects(struct gdb_reader *reader, unspool_space *space)
{
    const unspool_module *last = NULL;
    for (uint64_t next = 0;;) {
        const struct region *region = us_space_region_from(space, LAYER_MAPPINGS, next);
        if (!region)
            return true;
        next = region->end;
        if (!region->module || region->module == last)
            continue;
        last = region->module;
        uint64_t link_address = find_descriptor(last->binary);
        if (link_address &&
            !add_objects(reader, last->binary, link_address + region->load_bias, space))
            return false;
    }
}
