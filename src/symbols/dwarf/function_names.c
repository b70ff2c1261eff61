/* A function's name may lie some references away, in another unit or another file. */
#include <inttypes.h>

#include "base/words.h"
#include "symbols/dwarf/dwarf.h"

enum {
    MOST_REFERENCES = 16,
    MOST_SCOPES = 32,
    LONGEST_SCOPE_NAME = 64 << 10,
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

/* NULL if the entry cannot be read. */
static const struct abbreviation *read_entry(struct location location, struct entry *entry)
{
    const struct abbreviations *table = location.unit ? us_unit_abbreviations(location.unit) : NULL;
    if (!table)
        return NULL;
    struct cursor cursor = cursor_at(location.unit->entries, location.offset);
    const struct abbreviation *abbreviation = cursor_abbreviation(&cursor, table);
    if (abbreviation)
        cursor_entry(&cursor, table, abbreviation, entry);
    return cursor.failed ? NULL : abbreviation;
}

/* The entry at the end of a chain of references, which lies inside the scopes of what it names. */
struct declaration {
    struct location location; /* It leads nowhere if the chain is broken. */
    const char *name, *linkage_name;
    uint32_t line, column; /* Of a class. */
    bool is_external;
};

static struct declaration find_declaration(struct location location, bool stops_at_linkage_name)
{
    struct declaration found = {0};
    struct entry entry;
    const struct abbreviation *abbreviation;
    for (int i = 0; i < MOST_REFERENCES && (abbreviation = read_entry(location, &entry)); i++) {
        if (stops_at_linkage_name && entry_has(&entry, AT_LINKAGE_NAME))
            found.linkage_name = us_unit_string(location.unit, entry.values[AT_LINKAGE_NAME]);
        if (found.linkage_name)
            break;
        if (!found.name)
            found.name = us_unit_string(location.unit, entry_value(&entry, AT_NAME));
        enum attribute link = entry_has(&entry, AT_ORIGIN) ? AT_ORIGIN : AT_SPECIFICATION;
        if (!entry_has(&entry, link)) {
            found.location = location;
            found.line = (uint32_t)entry_value(&entry, AT_CLASS_LINE).number;
            found.column = (uint32_t)entry_value(&entry, AT_CLASS_COLUMN).number;
            found.is_external = abbreviation->traits & TRAIT_EXTERNAL;
            break;
        }
        location = follow(location.unit, entry.values[link]);
    }
    return found;
}

/*
 * A lambda's class has no name, and only its members show what it is. The number that a mangled
 * name gives it is not in the debug info, so its line and column tell it from the others.
 */
static void add_unnamed_class(struct text *text, const struct declaration *class,
                              const char *member)
{
    bool is_lambda = string_begins_with(member, "operator()") || strcmp(member, "_FUN") == 0 ||
                     strcmp(member + (*member == '~'), "<lambda>") == 0;
    text_add_string(text, is_lambda ? "{lambda" : "{unnamed type");
    if (class->line)
        us_text_format(text, " at %" PRIu32, class->line);
    if (class->line && class->column)
        us_text_format(text, ":%" PRIu32, class->column);
    text_add_char(text, '}');
}

/* Adds each scope around a declaration, outermost first, as in "a::B::". */
static void add_scopes(struct text *text, const struct declaration *inner, int depth)
{
    struct unit *unit = inner->location.unit;
    const struct parent_entry *scope =
        unit && depth < MOST_SCOPES ? us_enclosing_scope(unit, inner->location.offset) : NULL;
    if (!scope)
        return;
    struct declaration outer = find_declaration((struct location){unit, scope->offset}, false);
    add_scopes(text, &outer, depth + 1);
    if (outer.name)
        text_add(text, outer.name, strnlen(outer.name, LONGEST_SCOPE_NAME));
    else if (scope->kind == ENTRY_CLASS)
        add_unnamed_class(text, &outer, inner->name ? inner->name : "");
    else
        text_add_string(text, scope->kind == ENTRY_NAMESPACE ? "(anonymous namespace)" : "??");
    text_add_string(text, "::");
}

static void write_qualified_name(const void *declaration, struct text *text)
{
    add_scopes(text, declaration, 0);
    if (text->size)
        text_add_string(text, ((const struct declaration *)declaration)->name);
}

const char *us_function_name(struct unit *unit, uint64_t offset, bool wants_scopes, bool *is_bare)
{
    struct names *names = unit->file->dwarf->names;
    struct declaration found = find_declaration((struct location){unit, offset}, true);
    struct unit *home = found.location.unit;
    *is_bare = !found.linkage_name && unit->has_mangled_names;
    if (found.linkage_name)
        return us_names_readable(names, found.linkage_name);
    /*
     * gcc writes no linkage name for a function of internal linkage. An external one that has none
     * is extern "C", and its symbol has no scopes either. After LTO, only `home` tells the
     * language.
     */
    if (!wants_scopes || !names->demangle || !found.name || !home || found.is_external ||
        !(unit->has_mangled_names || home->has_mangled_names))
        return us_names_readable(names, found.name);
    return us_names_composed(names, home->entries.data + found.location.offset, found.name,
                             write_qualified_name, &found);
}
