/* How attribute values are stored (DWARF 5, section 7.5). */
#ifndef UNSPOOL_SYMBOLS_DWARF_FORMS_H
#define UNSPOOL_SYMBOLS_DWARF_FORMS_H

#include "base/cursor.h"

/* What the size of a value depends on. */
struct encoding {
    uint8_t version, address_size, offset_size;
};

enum value_class {
    CLASS_OTHER,
    CLASS_NUMBER, /* Or an offset into the section that the attribute implies. */
    CLASS_ADDRESS,
    CLASS_ADDRESS_INDEX,
    CLASS_STRING, /* In place: the value is its address in memory. */
    CLASS_STRING_OFFSET,
    CLASS_LINE_STRING_OFFSET,
    CLASS_SUPPLEMENT_STRING_OFFSET,
    CLASS_STRING_INDEX,
    CLASS_UNIT_REFERENCE,
    CLASS_FILE_REFERENCE,
    CLASS_SUPPLEMENT_REFERENCE,
    CLASS_RANGES_INDEX,
};

enum storage {
    STORED_UNKNOWN,
    STORED_FIXED, /* In `size` bytes. */
    STORED_ULEB,
    STORED_SLEB,
    STORED_STRING,
    STORED_BLOCK, /* After a length of `size` bytes, or with 0 a LEB128 one. */
    STORED_IN_ABBREVIATION,
    STORED_INDIRECT, /* After its real form. */
};

struct form {
    uint8_t value_class, storage, size;
};

struct value {
    uint64_t number;
    uint8_t value_class;
};

struct form us_form(uint64_t code, struct encoding encoding);

/* Any but the usual storages. The cursor fails on a form that is unknown. */
struct value us_read_rare_value(struct cursor *cursor, struct form form, struct encoding encoding);

static ALWAYS_INLINE struct value cursor_value(struct cursor *cursor, struct form form,
                                               struct encoding encoding)
{
    struct value value = {0, form.value_class};
    if (LIKELY(form.storage == STORED_FIXED && form.size - 1U < 8 && cursor_left(cursor) >= 8)) {
        struct cursor ahead = *cursor;
        value.number = cursor_u64(&ahead) & UINT64_MAX >> (64 - 8 * form.size);
        cursor_skip(cursor, form.size);
    } else if (form.storage == STORED_ULEB) {
        value.number = cursor_uleb(cursor);
    } else if (form.storage == STORED_BLOCK && !form.size) {
        cursor_skip(cursor, cursor_uleb(cursor));
    } else {
        /* A copy, so that the caller's cursor can stay in registers. */
        struct cursor copy = *cursor;
        value = us_read_rare_value(&copy, form, encoding);
        *cursor = copy;
    }
    return value;
}

/* Takes a unit of any section, and learns from its length whether it is 64-bit. */
static inline struct cursor cursor_dwarf_unit(struct cursor *cursor, uint8_t *offset_size)
{
    uint64_t length = cursor_u32(cursor);
    *offset_size = length == UINT32_MAX ? 8 : 4;
    return cursor_take(cursor, length == UINT32_MAX ? cursor_u64(cursor) : length);
}

#endif
