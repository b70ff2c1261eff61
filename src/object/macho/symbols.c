/* Names for code. None has a size, so each ends at the next, or at a nameless function. */
#include "base/text.h"
#include "base/words.h"
#include "object/go.h"
#include "object/macho/macho.h"

enum {
    SYMBOL_SIZE = 16,
    TYPE_EXTERNAL = 0x01,
    TYPE_KIND = 0xee, /* With the bits of debugging entries. */
    KIND_IN_SECTION = 0x0e,
};

struct tables {
    struct bytes symbols, strings, indirect;
};

/* Compilers put an underscore before every name. Gives NULL if there is no name. */
static const char *read_name(const struct tables *tables, struct cursor *entry)
{
    uint32_t offset = cursor_u32(entry);
    const char *name = offset ? bytes_string_at(tables->strings, offset) : NULL;
    return name && *name ? name + (name[0] == '_' && name[1]) : NULL;
}

/* Returns false if memory ran out. */
static bool add_function(struct symbol_list *list, const struct section *section,
                         uint64_t link_address, const char *name, enum symbol_binding binding)
{
    uint64_t offset = link_address - section->link_address;
    return !section->executable || offset >= section->size ||
           vec_push(&list->symbols,
                    (struct symbol){link_address, section->size - offset, name,
                                    .binding = (uint8_t)binding, .is_function = true});
}

static bool list_table(const struct object *object, const struct tables *tables,
                       struct symbol_list *list)
{
    for (struct cursor cursor = cursor_over(tables->symbols); cursor_left(&cursor);) {
        const char *name = read_name(tables, &cursor);
        uint8_t type = cursor_u8(&cursor);
        size_t index = (size_t)cursor_u8(&cursor) - 1;
        cursor_skip(&cursor, 2);
        uint64_t address = cursor_u64(&cursor);
        /* The assembler marks the start of each section of an object, and strip leaves a note. */
        if (cursor.failed || !name || (type & TYPE_KIND) != KIND_IN_SECTION ||
            index >= object->sections.count || string_begins_with(name, "ltmp") ||
            strcmp(name, "<redacted>") == 0)
            continue;
        if (!add_function(list, &object->sections.items[index], address, name,
                          type & TYPE_EXTERNAL ? SYMBOL_GLOBAL : SYMBOL_LOCAL))
            return false;
    }
    return true;
}

/* Each number is the distance from the one before, and the first is from the header. */
static bool list_function_starts(const struct object *object, struct symbol_list *list)
{
    struct cursor cursor = cursor_over(object_section_bytes(object, ".function_starts"));
    const struct section *section = object->sections.items;
    const struct section *last = section + object->sections.count - 1;
    for (uint64_t address = object->link_base, distance; (distance = cursor_uleb(&cursor));) {
        address += distance;
        while (section < last && address >= section->link_address + section->size)
            section++;
        if (!add_function(list, section, address, "", SYMBOL_WEAK))
            return false;
    }
    return true;
}

/* Sections could name one long symbol over and over, so `budget` bounds the bytes of the names. */
static bool list_stubs(const struct tables *tables, const struct section *stubs, int64_t *budget,
                       struct symbol_list *list)
{
    struct cursor indices = cursor_at(tables->indirect, 4 * (uint64_t)stubs->link);
    struct text name = {0};
    bool has_memory = true;
    for (uint64_t offset = 0;
         has_memory && offset < stubs->size && cursor_left(&indices) && *budget > 0;
         offset += stubs->info) {
        struct cursor entry =
            cursor_at(tables->symbols, SYMBOL_SIZE * (uint64_t)cursor_u32(&indices));
        const char *target = read_name(tables, &entry);
        name.size = 0;
        if (target)
            us_text_format(&name, "%s@stub", target);
        *budget -= (int64_t)name.size + 1;
        struct symbol symbol = {stubs->link_address + offset,
                                stubs->info,
                                us_arena_string(&list->names, name.data, name.size),
                                .binding = SYMBOL_LOCAL,
                                .is_sized = true,
                                .is_stub = true};
        has_memory = !name.failed && symbol.name && vec_push(&list->symbols, symbol);
    }
    us_text_free(&name);
    return has_memory;
}

bool us_macho_list_symbols(struct object *object, struct symbol_list *list)
{
    struct tables tables = {object_section_bytes(object, ".symtab"),
                            object_section_bytes(object, ".strtab"),
                            object_section_bytes(object, ".indirect_symbols")};
    /* With its end cut off, each name would be searched for one. */
    while (tables.strings.size && tables.strings.data[tables.strings.size - 1])
        tables.strings.size--;
    int64_t budget = 4 * (int64_t)object->image.size;
    for (size_t i = 0; i < object->sections.count; i++) {
        const struct section *section = &object->sections.items[i];
        if (section->type == SECTION_OF_STUBS && section->info &&
            !list_stubs(&tables, section, &budget, list))
            return false;
    }
    return us_go_list_symbols(object, list) && list_table(object, &tables, list) &&
           list_function_starts(object, list);
}
