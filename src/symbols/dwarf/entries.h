/*
 * Debugging information entries. Each abbreviation is compiled into a plan that reads the few
 * attributes that we use, and steps over runs of the others at once.
 */
#ifndef UNSPOOL_SYMBOLS_DWARF_ENTRIES_H
#define UNSPOOL_SYMBOLS_DWARF_ENTRIES_H

#include "base/vec.h"
#include "symbols/dwarf/forms.h"

enum attribute {
    AT_NAME,
    AT_LINKAGE_NAME,
    AT_LOW_PC,
    AT_HIGH_PC,
    AT_RANGES,
    AT_ORIGIN,
    AT_SPECIFICATION,
    AT_CALL_FILE,
    AT_CALL_LINE,
    AT_CALL_COLUMN,
    AT_DISCRIMINATOR,
    AT_CLASS_LINE, /* Where a class is declared. They are not read for other entries. */
    AT_CLASS_COLUMN,
    AT_LINE_TABLE,
    AT_DIRECTORY,
    AT_LANGUAGE,
    AT_SPLIT_NAME,
    AT_SPLIT_ID,
    AT_ADDRESS_BASE,
    AT_STRING_BASE,
    AT_RANGE_LIST_BASE,
    AT_SPLIT_RANGES_BASE,
    AT_UNUSED,
};

enum entry_kind {
    ENTRY_OTHER,
    ENTRY_UNIT,
    ENTRY_DECLARATION, /* A function with no code, which may name one that has some. */
    ENTRY_FUNCTION,
    ENTRY_INLINED,
    ENTRY_NAMESPACE,
    ENTRY_CLASS, /* Or a struct or a union. */
};

/* What an abbreviation tells of all its entries, with no field to read. */
enum {
    TRAIT_EXTERNAL = 1,
    TRAIT_ENDS_WITH_SIBLING = 2, /* Its last four bytes are DW_AT_sibling, as gcc writes it. */
};

struct field {
    struct form form;
    uint8_t attribute;
    uint32_t gap; /* The bytes before it. */
    uint32_t constant;
};

struct abbreviation {
    uint64_t code;
    uint32_t first_field;
    uint32_t tail_size;  /* What follows the last field, */
    uint32_t fixed_size; /* and the whole entry, or VARIABLE_SIZE. */
    uint8_t field_count;
    uint8_t traits;
    uint8_t kind;
    bool has_children;
};

#define VARIABLE_SIZE UINT32_MAX

/* A zeroed one is empty. */
struct abbreviations {
    struct encoding encoding;
    VEC(struct abbreviation) list; /* By code. */
    VEC(struct field) fields;
    size_t stored_size;
};

/* Reads up to `most` of them, and keeps those before any damage. False if memory ran out. */
bool us_abbreviations_read(struct abbreviations *table, struct cursor cursor,
                           struct encoding encoding, size_t most);
void us_abbreviations_free(struct abbreviations *table);

/* NULL if there is none. */
const struct abbreviation *us_search_abbreviation(const struct abbreviations *table, uint64_t code);

/* Begins the next entry. NULL for the end of a list of children, or with the cursor failed. */
static ALWAYS_INLINE const struct abbreviation *
cursor_abbreviation(struct cursor *cursor, const struct abbreviations *table)
{
    uint64_t code = cursor_uleb(cursor);
    if (LIKELY(code - 1 < table->list.count && table->list.items[code - 1].code == code))
        return &table->list.items[code - 1];
    const struct abbreviation *found = code ? us_search_abbreviation(table, code) : NULL;
    if (code && !found)
        cursor_fail(cursor);
    return found;
}

struct entry {
    uint32_t present;
    struct value values[AT_UNUSED + 1];
};

static inline bool entry_has(const struct entry *entry, enum attribute attribute)
{
    return entry->present >> attribute & 1;
}

/* One that is absent is zero, of CLASS_OTHER. */
static inline struct value entry_value(const struct entry *entry, enum attribute attribute)
{
    return entry_has(entry, attribute) ? entry->values[attribute] : (struct value){0};
}

static ALWAYS_INLINE void cursor_entry(struct cursor *cursor, const struct abbreviations *table,
                                       const struct abbreviation *abbreviation, struct entry *entry)
{
    uint32_t present = 0;
    for (size_t i = 0; i < abbreviation->field_count; i++) {
        const struct field *field = &table->fields.items[abbreviation->first_field + i];
        cursor_skip(cursor, field->gap);
        entry->values[field->attribute] = field->form.storage == STORED_IN_ABBREVIATION
                                              ? (struct value){field->constant, CLASS_NUMBER}
                                              : cursor_value(cursor, field->form, table->encoding);
        present |= 1U << field->attribute;
    }
    cursor_skip(cursor, abbreviation->tail_size);
    entry->present = present;
}

static ALWAYS_INLINE void cursor_skip_entry(struct cursor *cursor,
                                            const struct abbreviations *table,
                                            const struct abbreviation *abbreviation)
{
    struct entry unused;
    if (abbreviation->fixed_size != VARIABLE_SIZE)
        cursor_skip(cursor, abbreviation->fixed_size);
    else
        cursor_entry(cursor, table, abbreviation, &unused);
}

#endif
