/*
 * With link-time code generation, MSVC inlines functions from other units. Such an inlinee's id is
 * a place in the unit's list of imports. That gives another unit and an id of its own, which that
 * unit's list of exports turns into an index of the id stream.
 */
#include "symbols/pdb/unit.h"

enum {
    DEBUG_S_CROSSSCOPEEXPORTS = 0xf8,
    IMPORT_INDEX_BITS = 20,
    MOST_IMPORTED_UNITS = 1 << 11,
    EXPORT_SIZE = 8,
};

/* An import may spell a unit's path in another case than the list of units does. */
static struct dict_entry *intern_path(struct dict *paths, const char *path)
{
    struct text lower = {0};
    for (; *path; path++)
        text_add_char(&lower, (char)(*path >= 'A' && *path <= 'Z' ? *path - 'A' + 'a' : *path));
    struct dict_entry *entry = lower.failed ? NULL : us_dict_intern(paths, text_bytes(&lower));
    us_text_free(&lower);
    return entry;
}

static bool list_exporters(struct pdb *pdb, struct pdb_exporters *exporters)
{
    const struct pdb_units *units = us_pdb_units(pdb);
    for (; exporters->listed_count < units->list.count; exporters->listed_count++) {
        const struct pdb_unit *unit = &units->list.items[exporters->listed_count];
        struct dict_entry *entry = intern_path(&exporters->by_name, unit->name);
        struct exporter *exporter = us_arena_alloc(&exporters->by_name.arena, sizeof *exporter);
        if (!entry || !exporter)
            return false;
        /* A name that two units have leads to neither. */
        *exporter = (struct exporter){entry->value.pointer ? NULL : unit, {0}};
        entry->value.pointer = exporter;
    }
    return true;
}

static struct bytes exports_of(struct pdb *pdb, struct exporter *exporter)
{
    if (exporter->unread) {
        struct cursor cursor = cursor_over(us_pdb_subsections(pdb, exporter->unread));
        while (cursor_left(&cursor) && !exporter->exports.size) {
            struct subsection subsection = read_subsection(&cursor);
            if (subsection.kind == DEBUG_S_CROSSSCOPEEXPORTS)
                exporter->exports = cursor_rest(&subsection.body);
        }
        exporter->unread = NULL;
    }
    return exporter->exports;
}

/* The exports are sorted by their local ids. */
static uint32_t find_export(struct bytes exports, uint32_t local_id)
{
    for (size_t low = 0, high = exports.size / EXPORT_SIZE; low < high;) {
        size_t middle = low + (high - low) / 2;
        struct cursor pair = cursor_at(exports, middle * EXPORT_SIZE);
        uint32_t its_id = cursor_u32(&pair);
        if (its_id == local_id)
            return cursor_u32(&pair);
        if (its_id < local_id)
            low = middle + 1;
        else
            high = middle;
    }
    return 0;
}

bool us_resolve_import(struct pdb *pdb, struct pdb_exporters *exporters, struct bytes imports,
                       uint32_t inlinee, uint32_t *id)
{
    struct cursor groups = cursor_over(imports);
    for (uint32_t skipped = (inlinee >> IMPORT_INDEX_BITS) % MOST_IMPORTED_UNITS; skipped;
         skipped--) {
        cursor_skip(&groups, 4);
        cursor_array(&groups, cursor_u32(&groups), 4);
    }
    const char *path = bytes_string_at(us_pdb_strings(pdb), cursor_u32(&groups));
    struct cursor place = cursor_over(cursor_array(&groups, cursor_u32(&groups), 4));
    cursor_array(&place, inlinee % (1U << IMPORT_INDEX_BITS), 4);
    uint32_t local_id = cursor_u32(&place);
    *id = 0;
    if (!path || place.failed)
        return true;
    struct dict_entry *entry =
        list_exporters(pdb, exporters) ? intern_path(&exporters->by_name, path) : NULL;
    if (entry && entry->value.pointer)
        *id = find_export(exports_of(pdb, entry->value.pointer), local_id);
    return entry != NULL;
}
