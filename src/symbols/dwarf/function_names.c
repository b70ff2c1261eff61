/* A function's name may lie some references away, in another unit or another file. */
#include "symbols/dwarf/dwarf.h"

enum {
    MOST_REFERENCES = 16,
};

/* Every reference is read in the context of the unit that holds it. */
struct location {
    struct unit *unit; /* NULL if it leads nowhere. */
    uint64_t offset;   /* Into that unit's entries. */
};

static struct location follow(struct unit *unit, struct value reference)
{
    const struct dwarf_file *file = unit->file;
    uint64_t offset = reference.number;
    if (reference.value_class == CLASS_UNIT_REFERENCE) {
        offset += unit->offset;
    } else {
        if (reference.value_class != CLASS_FILE_REFERENCE)
            file = reference.value_class == CLASS_SUPPLEMENT_REFERENCE ? us_supplement(file->dwarf)
                                                                       : NULL;
        unit = file ? us_unit_at(file, offset) : NULL;
    }
    if (!unit || !us_unit_prepare(unit))
        return (struct location){0};
    return (struct location){unit, offset - (uint64_t)(unit->entries.data - file->info.data)};
}

static bool read_entry(struct location location, struct entry *entry)
{
    const struct abbreviations *table = location.unit ? us_unit_abbreviations(location.unit) : NULL;
    if (!table)
        return false;
    struct cursor cursor = cursor_at(location.unit->entries, location.offset);
    const struct abbreviation *abbreviation = cursor_abbreviation(&cursor, table);
    if (abbreviation)
        cursor_entry(&cursor, table, abbreviation, entry);
    return abbreviation && !cursor.failed;
}

const char *us_function_name(struct unit *unit, uint64_t offset, bool *is_bare)
{
    struct location location = {unit, offset};
    struct entry entry;
    const char *name = NULL;
    *is_bare = false;
    for (int i = 0; i < MOST_REFERENCES && read_entry(location, &entry); i++) {
        const char *linkage_name =
            us_unit_string(location.unit, entry_value(&entry, AT_LINKAGE_NAME));
        if (linkage_name)
            return linkage_name;
        if (!name)
            name = us_unit_string(location.unit, entry_value(&entry, AT_NAME));
        location = follow(
            location.unit,
            entry_value(&entry, entry_has(&entry, AT_ORIGIN) ? AT_ORIGIN : AT_SPECIFICATION));
    }
    *is_bare = unit->has_mangled_names;
    return name;
}
