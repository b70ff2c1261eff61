#include "symbols/dwarf/forms.h"

enum {
    DW_FORM_ref_addr = 0x10,
    /* Sizes that the unit decides. */
    ADDRESS_SIZED = 0xfe,
    OFFSET_SIZED = 0xff,
    /* GNU's forms, from before DWARF 5, follow the standard ones in the table. */
    FIRST_GNU_FORM = 0x2d,
};

static const struct form forms[] = {
    [0x01] = {CLASS_ADDRESS, STORED_FIXED, ADDRESS_SIZED},                 /* addr */
    [0x03] = {CLASS_OTHER, STORED_BLOCK, 2},                               /* block2 */
    [0x04] = {CLASS_OTHER, STORED_BLOCK, 4},                               /* block4 */
    [0x05] = {CLASS_NUMBER, STORED_FIXED, 2},                              /* data2 */
    [0x06] = {CLASS_NUMBER, STORED_FIXED, 4},                              /* data4 */
    [0x07] = {CLASS_NUMBER, STORED_FIXED, 8},                              /* data8 */
    [0x08] = {CLASS_STRING, STORED_STRING, 0},                             /* string */
    [0x09] = {CLASS_OTHER, STORED_BLOCK, 0},                               /* block */
    [0x0a] = {CLASS_OTHER, STORED_BLOCK, 1},                               /* block1 */
    [0x0b] = {CLASS_NUMBER, STORED_FIXED, 1},                              /* data1 */
    [0x0c] = {CLASS_OTHER, STORED_FIXED, 1},                               /* flag */
    [0x0d] = {CLASS_NUMBER, STORED_SLEB, 0},                               /* sdata */
    [0x0e] = {CLASS_STRING_OFFSET, STORED_FIXED, OFFSET_SIZED},            /* strp */
    [0x0f] = {CLASS_NUMBER, STORED_ULEB, 0},                               /* udata */
    [0x10] = {CLASS_FILE_REFERENCE, STORED_FIXED, OFFSET_SIZED},           /* ref_addr */
    [0x11] = {CLASS_UNIT_REFERENCE, STORED_FIXED, 1},                      /* ref1 */
    [0x12] = {CLASS_UNIT_REFERENCE, STORED_FIXED, 2},                      /* ref2 */
    [0x13] = {CLASS_UNIT_REFERENCE, STORED_FIXED, 4},                      /* ref4 */
    [0x14] = {CLASS_UNIT_REFERENCE, STORED_FIXED, 8},                      /* ref8 */
    [0x15] = {CLASS_UNIT_REFERENCE, STORED_ULEB, 0},                       /* ref_udata */
    [0x16] = {CLASS_OTHER, STORED_INDIRECT, 0},                            /* indirect */
    [0x17] = {CLASS_NUMBER, STORED_FIXED, OFFSET_SIZED},                   /* sec_offset */
    [0x18] = {CLASS_OTHER, STORED_BLOCK, 0},                               /* exprloc */
    [0x19] = {CLASS_OTHER, STORED_FIXED, 0},                               /* flag_present */
    [0x1a] = {CLASS_STRING_INDEX, STORED_ULEB, 0},                         /* strx */
    [0x1b] = {CLASS_ADDRESS_INDEX, STORED_ULEB, 0},                        /* addrx */
    [0x1c] = {CLASS_SUPPLEMENT_REFERENCE, STORED_FIXED, 4},                /* ref_sup4 */
    [0x1d] = {CLASS_SUPPLEMENT_STRING_OFFSET, STORED_FIXED, OFFSET_SIZED}, /* strp_sup */
    [0x1e] = {CLASS_OTHER, STORED_FIXED, 16},                              /* data16 */
    [0x1f] = {CLASS_LINE_STRING_OFFSET, STORED_FIXED, OFFSET_SIZED},       /* line_strp */
    [0x20] = {CLASS_OTHER, STORED_FIXED, 8},                               /* ref_sig8 */
    [0x21] = {CLASS_NUMBER, STORED_IN_ABBREVIATION, 0},                    /* implicit_const */
    [0x22] = {CLASS_OTHER, STORED_ULEB, 0},                                /* loclistx */
    [0x23] = {CLASS_RANGES_INDEX, STORED_ULEB, 0},                         /* rnglistx */
    [0x24] = {CLASS_SUPPLEMENT_REFERENCE, STORED_FIXED, 8},                /* ref_sup8 */
    [0x25] = {CLASS_STRING_INDEX, STORED_FIXED, 1},                        /* strx1 */
    [0x26] = {CLASS_STRING_INDEX, STORED_FIXED, 2},                        /* strx2 */
    [0x27] = {CLASS_STRING_INDEX, STORED_FIXED, 3},                        /* strx3 */
    [0x28] = {CLASS_STRING_INDEX, STORED_FIXED, 4},                        /* strx4 */
    [0x29] = {CLASS_ADDRESS_INDEX, STORED_FIXED, 1},                       /* addrx1 */
    [0x2a] = {CLASS_ADDRESS_INDEX, STORED_FIXED, 2},                       /* addrx2 */
    [0x2b] = {CLASS_ADDRESS_INDEX, STORED_FIXED, 3},                       /* addrx3 */
    [0x2c] = {CLASS_ADDRESS_INDEX, STORED_FIXED, 4},                       /* addrx4 */
    {CLASS_ADDRESS_INDEX, STORED_ULEB, 0},                                 /* GNU_addr_index */
    {CLASS_STRING_INDEX, STORED_ULEB, 0},                                  /* GNU_str_index */
    {CLASS_SUPPLEMENT_REFERENCE, STORED_FIXED, OFFSET_SIZED},              /* GNU_ref_alt */
    {CLASS_SUPPLEMENT_STRING_OFFSET, STORED_FIXED, OFFSET_SIZED},          /* GNU_strp_alt */
};

struct form us_form(uint64_t code, struct encoding encoding)
{
    static const uint16_t gnu_codes[] = {0x1f01, 0x1f02, 0x1f20, 0x1f21};
    struct form form = forms[code < FIRST_GNU_FORM ? code : 0];
    for (size_t i = 0; code >= FIRST_GNU_FORM && i < COUNT_OF(gnu_codes); i++) {
        if (code == gnu_codes[i])
            form = forms[FIRST_GNU_FORM + i];
    }
    if (form.size == ADDRESS_SIZED || (code == DW_FORM_ref_addr && encoding.version == 2))
        form.size = encoding.address_size;
    else if (form.size == OFFSET_SIZED)
        form.size = encoding.offset_size;
    return form;
}

struct value us_read_rare_value(struct cursor *cursor, struct form form, struct encoding encoding)
{
    if (form.storage == STORED_INDIRECT)
        form = us_form(cursor_uleb(cursor), encoding);
    struct value value = {0, form.value_class};
    switch (form.storage) {
    case STORED_FIXED:
        if (form.size && form.size <= sizeof value.number)
            value.number = cursor_uint(cursor, form.size);
        else
            cursor_skip(cursor, form.size);
        break;
    case STORED_ULEB:
    case STORED_SLEB:
        value.number = cursor_leb128(cursor, form.storage == STORED_SLEB);
        break;
    case STORED_STRING:
        value.number = (uintptr_t)cursor_string(cursor);
        break;
    case STORED_BLOCK:
        cursor_skip(cursor, form.size ? cursor_uint(cursor, form.size) : cursor_uleb(cursor));
        break;
    default:
        cursor_fail(cursor);
    }
    return value;
}
