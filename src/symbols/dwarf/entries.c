/* Compiling abbreviations (DWARF 5, section 7.5.3). */
#include "symbols/dwarf/entries.h"

#include <stdlib.h>

#include "base/sort.h"

enum {
    DW_TAG_class_type = 0x02,
    DW_TAG_compile_unit = 0x11,
    DW_TAG_structure_type = 0x13,
    DW_TAG_union_type = 0x17,
    DW_TAG_inlined_subroutine = 0x1d,
    DW_TAG_subprogram = 0x2e,
    DW_TAG_namespace = 0x39,
    DW_TAG_partial_unit = 0x3c,
    DW_TAG_skeleton_unit = 0x4a,
    DW_AT_sibling = 0x01,
    DW_AT_external = 0x3f,
    DW_FORM_ref4 = 0x13,
    MOST_ATTRIBUTES = 255,
};

static enum attribute attribute_of(uint64_t code, enum entry_kind kind)
{
    switch (code) {
    case 0x03:
        return AT_NAME;
    case 0x6e:
    case 0x2007: /* MIPS_linkage_name */
        return AT_LINKAGE_NAME;
    case 0x11:
        return AT_LOW_PC;
    case 0x12:
        return AT_HIGH_PC;
    case 0x55:
        return AT_RANGES;
    case 0x31: /* abstract_origin */
        return AT_ORIGIN;
    case 0x47:
        return AT_SPECIFICATION;
    case 0x39: /* decl_column */
        return kind == ENTRY_CLASS ? AT_CLASS_COLUMN : AT_UNUSED;
    case 0x3b: /* decl_line */
        return kind == ENTRY_CLASS ? AT_CLASS_LINE : AT_UNUSED;
    case 0x57:
        return AT_CALL_COLUMN;
    case 0x58:
        return AT_CALL_FILE;
    case 0x59:
        return AT_CALL_LINE;
    case 0x2136:
        return AT_DISCRIMINATOR;
    case 0x10: /* stmt_list */
        return AT_LINE_TABLE;
    case 0x1b: /* comp_dir */
        return AT_DIRECTORY;
    case 0x13:
        return AT_LANGUAGE;
    case 0x76: /* dwo_name */
    case 0x2130:
        return AT_SPLIT_NAME;
    case 0x2131: /* GNU_dwo_id */
        return AT_SPLIT_ID;
    case 0x73: /* addr_base */
    case 0x2133:
        return AT_ADDRESS_BASE;
    case 0x72: /* str_offsets_base */
        return AT_STRING_BASE;
    case 0x74: /* rnglists_base */
        return AT_RANGE_LIST_BASE;
    case 0x2132: /* GNU_ranges_base */
        return AT_SPLIT_RANGES_BASE;
    default:
        return AT_UNUSED;
    }
}

static enum entry_kind kind_of(uint64_t tag)
{
    if (tag == DW_TAG_compile_unit || tag == DW_TAG_partial_unit || tag == DW_TAG_skeleton_unit)
        return ENTRY_UNIT;
    if (tag == DW_TAG_subprogram)
        return ENTRY_DECLARATION;
    if (tag == DW_TAG_class_type || tag == DW_TAG_structure_type || tag == DW_TAG_union_type)
        return ENTRY_CLASS;
    if (tag == DW_TAG_namespace)
        return ENTRY_NAMESPACE;
    return tag == DW_TAG_inlined_subroutine ? ENTRY_INLINED : ENTRY_OTHER;
}

/* Gives the attribute for a code, and notes what its mere presence says of the entries. */
static uint8_t note_attribute(struct abbreviation *abbreviation, uint64_t code)
{
    enum attribute attribute = attribute_of(code, abbreviation->kind);
    if (code == DW_AT_external)
        abbreviation->traits |= TRAIT_EXTERNAL;
    if (abbreviation->kind == ENTRY_DECLARATION &&
        (attribute == AT_LOW_PC || attribute == AT_RANGES))
        abbreviation->kind = ENTRY_FUNCTION;
    return (uint8_t)attribute;
}

/* The table must have room for MOST_ATTRIBUTES more fields. */
static void compile_fields(struct abbreviations *table, struct cursor *cursor,
                           struct abbreviation *abbreviation)
{
    bool is_fixed = true;
    uint64_t last_name = 0, last_form = 0;
    for (size_t count = 0;; count++) {
        uint64_t name = cursor_uleb(cursor), form_code = cursor_uleb(cursor);
        if (count == MOST_ATTRIBUTES)
            cursor_fail(cursor);
        if ((!name && !form_code) || cursor->failed)
            break;
        last_name = name;
        last_form = form_code;
        struct field field = {
            .form = us_form(form_code, table->encoding),
            .attribute = abbreviation->kind ? note_attribute(abbreviation, name) : AT_UNUSED,
            .gap = abbreviation->tail_size,
        };
        if (field.form.storage == STORED_IN_ABBREVIATION)
            field.constant = (uint32_t)cursor_sleb(cursor);
        bool has_fixed_size =
            field.form.storage == STORED_FIXED || field.form.storage == STORED_IN_ABBREVIATION;
        abbreviation->fixed_size += field.form.size;
        abbreviation->tail_size += field.form.size;
        if (field.attribute != AT_UNUSED || !has_fixed_size) {
            is_fixed &= has_fixed_size;
            table->fields.items[table->fields.count++] = field;
            abbreviation->field_count++;
            abbreviation->tail_size = 0;
        }
    }
    if (last_name == DW_AT_sibling && last_form == DW_FORM_ref4)
        abbreviation->traits |= TRAIT_ENDS_WITH_SIBLING;
    if (!is_fixed)
        abbreviation->fixed_size = VARIABLE_SIZE;
}

bool us_abbreviations_read(struct abbreviations *table, struct cursor cursor,
                           struct encoding encoding, size_t most)
{
    size_t size = cursor_left(&cursor);
    table->encoding = encoding;
    for (uint64_t code; table->list.count < most && (code = cursor_uleb(&cursor));) {
        struct abbreviation abbreviation = {.code = code,
                                            .first_field = (uint32_t)table->fields.count};
        abbreviation.kind = (uint8_t)kind_of(cursor_uleb(&cursor));
        abbreviation.has_children = cursor_u8(&cursor);
        if (!vec_reserve(&table->fields, MOST_ATTRIBUTES))
            return false;
        compile_fields(table, &cursor, &abbreviation);
        if (cursor.failed)
            break;
        table->stored_size = size - cursor_left(&cursor);
        if (!vec_push(&table->list, abbreviation))
            return false;
    }
    vec_shrink(&table->list);
    vec_shrink(&table->fields);
    return us_sort_by_key(table->list.items, table->list.count, sizeof *table->list.items);
}

const struct abbreviation *us_search_abbreviation(const struct abbreviations *table, uint64_t code)
{
    const struct abbreviation *list = table->list.items;
    size_t count = count_keys_up_to(list, table->list.count, sizeof *list, code);
    return count && list[count - 1].code == code ? &list[count - 1] : NULL;
}

void us_abbreviations_free(struct abbreviations *table)
{
    free(table->list.items);
    free(table->fields.items);
}
