#include "object/elf/relocations.h"

enum {
    SHT_CREL = 0x40000014, /* LLVM's number, until the gABI assigns one. */
    SHT_ANDROID_REL = 0x60000001,
    SHT_ANDROID_RELA = 0x60000002,

    /* In CREL's header, and then in each entry's first byte. */
    CREL_HAS_ADDENDS = 4,
    CREL_NEW_SYMBOL = 1,
    CREL_NEW_TYPE = 2,
    CREL_NEW_ADDEND = 4,

    /* What the members of one of Android's groups have in common. */
    GROUP_SHARES_INFO = 1,
    GROUP_SHARES_STEP = 2,
    GROUP_SHARES_ADDEND = 4,
    GROUP_HAS_ADDENDS = 8,
};

static bool is_plain(const struct relocation_reader *reader)
{
    return reader->section_type == SHT_RELA || reader->section_type == SHT_REL;
}

static size_t plain_entry_size(const struct relocation_reader *reader)
{
    return (size_t)reader->word * (reader->has_addends ? 3 : 2);
}

bool us_relocations_open(struct relocation_reader *reader, const struct object *object,
                         struct section *section)
{
    uint32_t type = section->type;
    bool is_packed = type == SHT_ANDROID_REL || type == SHT_ANDROID_RELA;
    if (type != SHT_REL && type != SHT_RELA && type != SHT_CREL && !is_packed)
        return false;
    *reader = (struct relocation_reader){
        .cursor = cursor_over(us_section_bytes(object, section)),
        .section_type = type,
        .word = object->address_size,
        .has_addends = type == SHT_RELA || type == SHT_ANDROID_RELA,
    };
    struct cursor *cursor = &reader->cursor;
    if (cursor_left(cursor) < section->size) {
        cursor_fail(cursor);
    } else if (type == SHT_CREL) {
        uint64_t header = cursor_uleb(cursor);
        reader->count_left = header >> 3;
        reader->has_addends = header & CREL_HAS_ADDENDS;
        reader->offset_shift = header & 3;
    } else if (is_packed) {
        bool has_magic = bytes_equal(cursor_bytes(cursor, 4), bytes_of_string("APS2"));
        reader->count_left = (uint64_t)cursor_sleb(cursor);
        reader->last.offset = (uint64_t)cursor_sleb(cursor);
        /* A group's members may take no bytes at all, but each relocates a word of the file. */
        if (!has_magic || reader->count_left > object->image.size / reader->word)
            cursor_fail(cursor);
    } else {
        size_t entry_size = plain_entry_size(reader);
        reader->count_left = (cursor_left(cursor) + entry_size - 1) / entry_size;
    }
    return true;
}

void us_skip_relocations(struct relocation_reader *reader, uint64_t count)
{
    if (is_plain(reader) && count <= reader->count_left) {
        cursor_array(&reader->cursor, count, plain_entry_size(reader));
        reader->count_left -= count;
    }
}

static void take_info(struct relocation_reader *reader, uint64_t info)
{
    reader->last.symbol = reader->word == 8 ? (uint32_t)(info >> 32) : (uint32_t)info >> 8;
    reader->last.type = reader->word == 8 ? (uint32_t)info : (uint8_t)info;
}

static void read_plain(struct relocation_reader *reader)
{
    reader->last.offset = cursor_uint(&reader->cursor, reader->word);
    take_info(reader, cursor_uint(&reader->cursor, reader->word));
    if (reader->has_addends)
        reader->last.addend = cursor_uint(&reader->cursor, reader->word);
}

static void read_crel(struct relocation_reader *reader)
{
    struct cursor *cursor = &reader->cursor;
    /* The flags and the step are one LEB128 number, which can be wider than 64 bits. */
    unsigned flag_count = reader->has_addends ? 3 : 2;
    uint8_t first = cursor_u8(cursor);
    uint64_t step = (first & 0x7fU) >> flag_count;
    if (first & 0x80)
        step |= cursor_uleb(cursor) << (7 - flag_count);
    reader->last.offset += step << reader->offset_shift;
    if (first & CREL_NEW_SYMBOL)
        reader->last.symbol += (uint32_t)cursor_sleb(cursor);
    if (first & CREL_NEW_TYPE)
        reader->last.type += (uint32_t)cursor_sleb(cursor);
    if (reader->has_addends && (first & CREL_NEW_ADDEND))
        reader->last.addend += (uint64_t)cursor_sleb(cursor);
}

static void begin_group(struct relocation_reader *reader)
{
    struct cursor *cursor = &reader->cursor;
    reader->group_left = (uint64_t)cursor_sleb(cursor);
    reader->group_flags = (uint64_t)cursor_sleb(cursor);
    if (reader->group_flags & GROUP_SHARES_STEP)
        reader->group_step = (uint64_t)cursor_sleb(cursor);
    if (reader->group_flags & GROUP_SHARES_INFO)
        take_info(reader, (uint64_t)cursor_sleb(cursor));
    if (!(reader->group_flags & GROUP_HAS_ADDENDS))
        reader->last.addend = 0;
    else if (reader->group_flags & GROUP_SHARES_ADDEND)
        reader->last.addend += (uint64_t)cursor_sleb(cursor);
}

static void read_packed(struct relocation_reader *reader)
{
    struct cursor *cursor = &reader->cursor;
    while (!reader->group_left && !cursor->failed)
        begin_group(reader);
    reader->group_left--;
    uint64_t flags = reader->group_flags;
    reader->last.offset +=
        flags & GROUP_SHARES_STEP ? reader->group_step : (uint64_t)cursor_sleb(cursor);
    if (!(flags & GROUP_SHARES_INFO))
        take_info(reader, (uint64_t)cursor_sleb(cursor));
    if ((flags & GROUP_HAS_ADDENDS) && !(flags & GROUP_SHARES_ADDEND))
        reader->last.addend += (uint64_t)cursor_sleb(cursor);
}

const struct relocation *us_next_relocation(struct relocation_reader *reader)
{
    if (!reader->count_left)
        return NULL;
    reader->count_left--;
    if (is_plain(reader))
        read_plain(reader);
    else if (reader->section_type == SHT_CREL)
        read_crel(reader);
    else
        read_packed(reader);
    if (reader->word == 4) {
        reader->last.offset = (uint32_t)reader->last.offset;
        reader->last.addend = (uint32_t)reader->last.addend;
    }
    return reader->cursor.failed ? NULL : &reader->last;
}

void us_elf_visit_pointers(const struct object *object, uint64_t link_address, uint64_t size,
                           pointer_fn *visit, void *context)
{
    struct section *section = us_object_section(object, ".rela.dyn");
    struct relocation_reader reader;
    if (!section || section->compression || !us_relocations_open(&reader, object, section) ||
        !reader.has_addends)
        return;
    for (const struct relocation *next; (next = us_next_relocation(&reader));) {
        if (!next->symbol && next->offset - link_address < size)
            visit(context, next->offset, next->addend);
    }
}
