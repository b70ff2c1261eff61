/* A file's sections, and the headers of its units. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "symbols/dwarf/dwarf.h"

enum {
    DW_UT_compile = 1,
    DW_UT_type = 2,
    DW_UT_skeleton = 4,
    DW_UT_split_compile = 5,
    DW_UT_split_type = 6,
    MOST_DAMAGED_HEADERS = 64,
};

struct dwarf_file *us_dwarf_file_new(struct dwarf *dwarf, const struct object *object,
                                     const char *suffix)
{
    static const char *const names[SECTION_COUNT] = {
        "info",   "abbrev", "str",  "str_offsets", "rnglists",
        "ranges", "addr",   "line", "line_str",    "aranges",
    };
    struct dwarf_file *file = malloc(sizeof *file);
    if (!file)
        return NULL;
    *file = (struct dwarf_file){dwarf, object, .lock = PTHREAD_MUTEX_INITIALIZER};
    for (size_t i = 0; i < SECTION_COUNT; i++) {
        char name[32];
        (void)snprintf(name, sizeof name, ".debug_%s%s", names[i], suffix);
        file->sections[i] = us_object_section(object, name);
    }
    return file;
}

void us_dwarf_file_free(struct dwarf_file *file)
{
    if (!file)
        return;
    for (size_t i = 0; i < file->units.count; i++) {
        struct unit *unit = &file->units.items[i];
        us_line_table_free(&unit->lines);
        us_function_table_free(&unit->functions);
        us_parent_entry_free(&unit->root);
        us_dwarf_file_free(unit->split_file);
    }
    for (size_t i = 0; i < file->abbreviations.capacity; i++) {
        if (file->abbreviations.slots[i].value)
            us_abbreviations_free(file->abbreviations.slots[i].value);
        free(file->abbreviations.slots[i].value);
    }
    us_map_free(&file->abbreviations);
    pthread_mutex_destroy(&file->lock);
    us_object_close(file->own_object);
    free(file->units.items);
    free(file);
}

struct bytes us_dwarf_section(const struct dwarf_file *file, enum dwarf_section section)
{
    struct bytes whole = us_section_bytes(file->object, file->sections[section]);
    struct share share = file->shares[section];
    return share.size ? bytes_slice(whole, share.offset, share.size) : whole;
}

/* Leaves `entries` empty for a unit of types. Returns false if the header is damaged. */
static bool read_header(struct cursor *cursor, struct unit *unit)
{
    struct encoding *encoding = &unit->encoding;
    struct cursor body = cursor_dwarf_unit(cursor, &encoding->offset_size);
    uint16_t version = cursor_u16(&body);
    uint8_t type = version >= 5 ? cursor_u8(&body) : DW_UT_compile;
    encoding->version = (uint8_t)version;
    if (version >= 5)
        encoding->address_size = cursor_u8(&body);
    unit->abbreviation_offset = cursor_uint(&body, encoding->offset_size);
    if (version < 5)
        encoding->address_size = cursor_u8(&body);
    if (type == DW_UT_skeleton || type == DW_UT_split_compile)
        unit->split_id = cursor_u64(&body);
    if (type != DW_UT_type && type != DW_UT_split_type)
        unit->entries = cursor_rest(&body);
    return !body.failed && version >= 2 && version <= 5 &&
           (encoding->address_size == 4 || encoding->address_size == 8);
}

bool us_list_units(struct dwarf_file *file)
{
    file->info = us_dwarf_section(file, SECTION_INFO);
    uint64_t offset = 0, previous = 0;
    for (unsigned damaged = 0; offset < file->info.size && damaged < MOST_DAMAGED_HEADERS;) {
        struct cursor cursor = cursor_at(file->info, offset);
        struct unit unit = {.offset = offset, .file = file};
        bool is_sound = read_header(&cursor, &unit);
        if (is_sound && unit.entries.size && !vec_push(&file->units, unit))
            return false;
        uint64_t next = cursor_offset(&cursor, file->info);
        if (!is_sound) {
            /* The length that led here may be what is wrong, so the search starts before it. */
            next = us_next_listed_unit(file, previous);
            next = next == offset ? us_next_listed_unit(file, offset) : next;
            if (next == UINT64_MAX && !cursor.failed)
                next = cursor_offset(&cursor, file->info);
            if (file->units.count)
                file->units.items[file->units.count - 1].miss = UNSPOOL_MISS_DAMAGED;
            if (!damaged++)
                us_warn(&file->object->warner,
                        "%s: the list of units is damaged at offset %#" PRIx64, file->object->path,
                        offset);
        }
        previous = is_sound ? offset : MAX(previous, MIN(offset, next));
        offset = next;
    }
    vec_shrink(&file->units);
    return true;
}

void us_dwarf_file_count(const struct dwarf_file *file)
{
    heap_count_add(file->dwarf->heap_size, sizeof *file + vec_size(&file->units));
}

struct unit *us_unit_at(const struct dwarf_file *file, uint64_t offset)
{
    size_t count =
        count_keys_up_to(file->units.items, file->units.count, sizeof(struct unit), offset);
    return count ? &file->units.items[count - 1] : NULL;
}
