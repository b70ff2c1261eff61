/* A unit's root entry, and the values that depend on it. */
#include <inttypes.h>
#include <stdlib.h>

#include "symbols/dwarf/dwarf.h"

enum {
    /* Tables do not overlap, but one may be read for several kinds of unit. */
    MOST_READS_OF_ABBREVIATIONS = 8,
};

bool us_unit_damaged(struct unit *unit, const char *part)
{
    const struct object *object = unit->file->object;
    if (!atomic_exchange(&unit->miss, UNSPOOL_MISS_DAMAGED))
        us_warn(&object->warner, "%s: the unit at offset %#" PRIx64 " has damaged %s", object->path,
                unit->offset, part);
    return false;
}

bool us_unit_lacks_memory(struct unit *unit)
{
    const struct object *object = unit->file->object;
    if (!atomic_exchange(&unit->miss, UNSPOOL_MISS_NO_MEMORY))
        us_object_lacks_memory(object, "its debug info");
    return false;
}

/* The file's lock must be held. */
static struct abbreviations *read_abbreviations(struct unit *unit, uint64_t key)
{
    struct dwarf_file *file = unit->file;
    struct bytes section = us_dwarf_section(file, SECTION_ABBREV);
    if (file->abbreviation_bytes_read > (uint64_t)section.size * MOST_READS_OF_ABBREVIATIONS) {
        us_unit_damaged(unit, "abbreviations");
        return NULL;
    }
    struct abbreviations *table = calloc(1, sizeof *table);
    if (table &&
        us_abbreviations_read(table, cursor_at(section, unit->abbreviation_offset), unit->encoding,
                              SIZE_MAX) &&
        us_map_put(&file->abbreviations, key, table)) {
        file->abbreviation_bytes_read += table->stored_size;
        count_unit_heap(unit, sizeof *table + vec_size(&table->list) + vec_size(&table->fields));
        return table;
    }
    if (table)
        us_abbreviations_free(table);
    free(table);
    us_unit_lacks_memory(unit);
    return NULL;
}

const struct abbreviations *us_unit_abbreviations(struct unit *unit)
{
    const struct abbreviations *table =
        atomic_load_explicit(&unit->abbreviations, memory_order_acquire);
    if (LIKELY(table))
        return table;
    struct encoding encoding = unit->encoding;
    uint64_t key = unit->abbreviation_offset * 8 + (encoding.version == 2 ? 4U : 0U) +
                   encoding.address_size / 8U * 2 + encoding.offset_size / 8U;
    pthread_mutex_lock(&unit->file->lock);
    table = us_map_get(&unit->file->abbreviations, key);
    if (!table)
        table = read_abbreviations(unit, key);
    pthread_mutex_unlock(&unit->file->lock);
    atomic_store_explicit(&unit->abbreviations, table, memory_order_release);
    return table;
}

static bool read_root_with(const struct unit *unit, const struct abbreviations *table,
                           struct entry *root)
{
    struct cursor cursor = cursor_over(unit->entries);
    const struct abbreviation *abbreviation = table ? cursor_abbreviation(&cursor, table) : NULL;
    if (abbreviation)
        cursor_entry(&cursor, table, abbreviation, root);
    return abbreviation && !cursor.failed;
}

/* Most tables begin with the root's abbreviation, and most units are never read any further. */
bool us_unit_read_root(struct unit *unit, struct entry *root)
{
    struct abbreviations first = {0};
    struct cursor start =
        cursor_at(us_dwarf_section(unit->file, SECTION_ABBREV), unit->abbreviation_offset);
    bool is_read = us_abbreviations_read(&first, start, unit->encoding, 1) &&
                   read_root_with(unit, &first, root);
    us_abbreviations_free(&first);
    return is_read || read_root_with(unit, us_unit_abbreviations(unit), root) ||
           us_unit_damaged(unit, "entries");
}

static bool is_mangled(uint64_t language)
{
    /* C++ in its editions, Objective-C++, D, Rust and Swift. */
    static const uint8_t languages[] = {0x04, 0x19, 0x1a, 0x21, 0x2a, 0x2b, 0x11, 0x13, 0x1c, 0x1e};
    return language <= UINT8_MAX && memchr(languages, (int)language, sizeof languages);
}

static void take_root(struct unit *unit, const struct entry *root)
{
    /* A split unit's tables are not named; they follow the headers of their sections. */
    uint64_t length_size = unit->encoding.offset_size == 8 ? 12 : 4;
    bool has_headers = unit->encoding.version >= 5;
    unit->string_base = entry_has(root, AT_STRING_BASE) ? root->values[AT_STRING_BASE].number
                        : has_headers                   ? length_size + 4
                                                        : 0;
    unit->range_list_base = entry_has(root, AT_RANGE_LIST_BASE)
                                ? root->values[AT_RANGE_LIST_BASE].number
                                : length_size + 8;
    unit->address_base = entry_value(root, AT_ADDRESS_BASE).number;
    unit->split_ranges_base = entry_value(root, AT_SPLIT_RANGES_BASE).number;
    if (entry_has(root, AT_SPLIT_ID))
        unit->split_id = root->values[AT_SPLIT_ID].number;

    unit->has_line_table = entry_has(root, AT_LINE_TABLE);
    unit->line_table_offset = entry_value(root, AT_LINE_TABLE).number;
    unit->has_mangled_names = is_mangled(entry_value(root, AT_LANGUAGE).number);
    unit->directory = us_unit_string(unit, entry_value(root, AT_DIRECTORY));
    unit->split_name = us_unit_string(unit, entry_value(root, AT_SPLIT_NAME));
    if (!us_unit_address(unit, entry_value(root, AT_LOW_PC), &unit->base_address))
        unit->base_address = unit->skeleton ? unit->skeleton->base_address : 0;
}

bool us_unit_prepare(struct unit *unit)
{
    if (once_begin(&unit->root_read)) {
        struct entry root;
        unit->has_root = us_unit_read_root(unit, &root);
        if (unit->has_root)
            take_root(unit, &root);
        us_once_end(&unit->root_read);
    }
    return unit->has_root;
}

static bool read_indexed(const struct dwarf_file *file, enum dwarf_section section, uint64_t base,
                         uint64_t index, size_t size, uint64_t *item)
{
    struct cursor cursor = cursor_at(us_dwarf_section(file, section), base);
    cursor_array(&cursor, index, size);
    *item = cursor_uint(&cursor, size);
    return !cursor.failed;
}

const char *us_unit_string(const struct unit *unit, struct value value)
{
    const struct dwarf_file *file = unit->file;
    switch (value.value_class) {
    case CLASS_STRING:
        /* NOLINTNEXTLINE(performance-no-int-to-ptr): it was a pointer. */
        return (const char *)(uintptr_t)value.number;
    case CLASS_LINE_STRING_OFFSET:
        return bytes_string_at(us_dwarf_section(file, SECTION_LINE_STR), value.number);
    case CLASS_SUPPLEMENT_STRING_OFFSET:
        file = us_supplement(file->dwarf);
        break;
    case CLASS_STRING_INDEX:
        if (!read_indexed(file, SECTION_STR_OFFSETS, unit->string_base, value.number,
                          unit->encoding.offset_size, &value.number))
            return NULL;
        break;
    case CLASS_STRING_OFFSET:
        break;
    default:
        return NULL;
    }
    return file ? bytes_string_at(us_dwarf_section(file, SECTION_STR), value.number) : NULL;
}

bool us_unit_address(const struct unit *unit, struct value value, uint64_t *address)
{
    const struct unit *holder = unit->skeleton ? unit->skeleton : unit;
    *address = value.number;
    if (value.value_class != CLASS_ADDRESS_INDEX)
        return value.value_class == CLASS_ADDRESS;
    return read_indexed(holder->file, SECTION_ADDR, holder->address_base, value.number,
                        unit->encoding.address_size, address);
}
