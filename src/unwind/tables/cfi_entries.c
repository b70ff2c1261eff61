/* The framing of call frame information: CIEs, FDEs and encoded pointers. */
#include "unwind/tables/cfi.h"

enum {
    LONGEST_AUGMENTATION = 16,
};

static uint64_t read_number(struct cursor *cursor, uint8_t encoding, uint8_t address_size)
{
    switch (encoding & 0x0f) {
    case DW_EH_PE_sdata4:
        return (uint64_t)(int32_t)cursor_u32(cursor);
    case DW_EH_PE_absptr:
    case DW_EH_PE_signed:
        return cursor_uint(cursor, address_size);
    case DW_EH_PE_uleb128:
        return cursor_uleb(cursor);
    case DW_EH_PE_sleb128:
        return (uint64_t)cursor_sleb(cursor);
    case DW_EH_PE_udata2:
        return cursor_u16(cursor);
    case DW_EH_PE_sdata2:
        return (uint64_t)(int16_t)cursor_u16(cursor);
    case DW_EH_PE_udata4:
        return cursor_u32(cursor);
    case DW_EH_PE_udata8:
    case DW_EH_PE_sdata8:
        return cursor_u64(cursor);
    default:
        cursor_fail(cursor);
        return 0;
    }
}

uint64_t us_cfi_pointer(const struct cfi_section *section, struct cursor *cursor, uint8_t encoding)
{
    uint64_t here = section->link_address + cursor_offset(cursor, section->bytes);
    uint64_t base = 0;
    switch (encoding & 0x70) {
    case DW_EH_PE_absptr:
        break;
    case DW_EH_PE_pcrel:
        base = here;
        break;
    case DW_EH_PE_textrel:
        base = section->text_address;
        break;
    case DW_EH_PE_datarel:
        base = section->link_address;
        break;
    case DW_EH_PE_aligned:
        cursor_skip(cursor, -here & (section->address_size - 1U));
        break;
    default:
        cursor_fail(cursor);
    }
    uint64_t pointer = base + read_number(cursor, encoding, section->address_size);
    return section->address_size == 4 ? (uint32_t)pointer : pointer;
}

struct entry {
    struct cursor body; /* What follows the id. */
    bool is_cie;
    uint64_t cie_offset;
};

/* Returns false for a terminator. */
static bool read_entry(const struct cfi_section *section, struct cursor *cursor,
                       struct entry *entry)
{
    uint64_t length = cursor_u32(cursor);
    bool is_64_bit = length == UINT32_MAX;
    if (is_64_bit)
        length = cursor_u64(cursor);
    uint64_t id_offset = cursor_offset(cursor, section->bytes);
    entry->body = cursor_take(cursor, length);
    if (length == 0)
        return false;

    if (section->is_eh_frame) {
        uint32_t id = cursor_u32(&entry->body);
        entry->is_cie = id == 0;
        entry->cie_offset = id_offset - id;
    } else {
        entry->cie_offset = cursor_uint(&entry->body, is_64_bit ? 8 : 4);
        entry->is_cie = entry->cie_offset == (is_64_bit ? UINT64_MAX : UINT32_MAX);
    }
    return true;
}

static bool read_augmentation(const struct cfi_section *section, struct bytes letters,
                              struct cursor data, struct fde *fde)
{
    for (struct cursor cursor = cursor_at(letters, 1); cursor_left(&cursor);) {
        switch (cursor_u8(&cursor)) {
        case 'R':
            fde->pointer_encoding = cursor_u8(&data);
            break;
        case 'P':
            us_cfi_pointer(section, &data, cursor_u8(&data));
            break;
        case 'L':
            cursor_skip(&data, 1);
            break;
        case 'S':
            fde->is_signal_frame = true;
            break;
        case 'B': /* Arm's second key for return addresses, and its tagged stacks. */
        case 'G':
            break;
        default: /* The data's stated length covers letters that we do not know. */
            return !data.failed;
        }
    }
    return !data.failed;
}

static bool read_cie(const struct cfi_section *section, uint64_t offset, struct fde *fde,
                     bool *has_augmentation_data)
{
    struct cursor cursor = cursor_at(section->bytes, offset);
    struct entry cie;
    if (!read_entry(section, &cursor, &cie) || !cie.is_cie)
        return false;
    struct cursor *body = &cie.body;
    uint8_t version = cursor_u8(body);
    struct cursor start =
        cursor_over(bytes_slice(cursor_rest(body), 0, MIN(body->left, LONGEST_AUGMENTATION)));
    struct bytes letters = bytes_of_string(cursor_string(&start));
    cursor_skip(body, letters.size + 1);
    if (start.failed || (version != 1 && version != 3 && version != 4))
        return false;
    if (version == 4 && (cursor_u8(body) != section->address_size || cursor_u8(body) != 0))
        return false;

    fde->code_alignment = cursor_uleb(body);
    fde->data_alignment = cursor_sleb(body);
    uint64_t return_column = version == 1 ? cursor_u8(body) : cursor_uleb(body);
    fde->return_column = (uint8_t)return_column;
    fde->pointer_encoding = DW_EH_PE_absptr;
    fde->is_signal_frame = bytes_equal(letters, bytes_of_string("S"));

    *has_augmentation_data = bytes_equal(bytes_slice(letters, 0, 1), bytes_of_string("z"));
    if (*has_augmentation_data) {
        if (!read_augmentation(section, letters, cursor_take(body, cursor_uleb(body)), fde))
            return false;
    } else if (letters.size && !fde->is_signal_frame) {
        return false;
    }
    fde->initial_instructions = cursor_rest(body);
    return !body->failed && return_column < ROW_REGISTERS;
}

enum cfi_entry us_cfi_next_entry(const struct cfi_section *section, struct cursor *cursor,
                                 struct fde *fde)
{
    struct entry entry;
    if (!read_entry(section, cursor, &entry) || entry.is_cie)
        return entry.body.failed ? CFI_DAMAGED : CFI_OTHER;
    bool has_augmentation_data;
    if (entry.body.failed || !read_cie(section, entry.cie_offset, fde, &has_augmentation_data))
        return CFI_DAMAGED;

    fde->start = us_cfi_pointer(section, &entry.body, fde->pointer_encoding);
    uint64_t size = read_number(&entry.body, fde->pointer_encoding, section->address_size);
    fde->end = fde->start + MIN(size, UINT64_MAX - fde->start);
    if (has_augmentation_data)
        cursor_skip(&entry.body, cursor_uleb(&entry.body));
    fde->instructions = cursor_rest(&entry.body);
    return entry.body.failed ? CFI_DAMAGED : CFI_FDE;
}
