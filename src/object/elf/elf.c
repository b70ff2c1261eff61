#include "object/elf/elf.h"

#include "base/words.h"

enum {
    ELFCLASS32 = 1,
    ELFCLASS64 = 2,
    ELFDATA2LSB = 1,
    ET_REL = 1,
    ET_EXEC = 2,
    EM_386 = 3,
    EM_ARM = 40,
    EM_X86_64 = 62,
    EM_AARCH64 = 183,
    PN_XNUM = 0xffff,
    PT_GNU_EH_FRAME = 0x6474e550,
    PT_GNU_SFRAME = 0x6474e554,
    PT_ARM_EXIDX = 0x70000001,
    PF_X = 1,
    PF_R = 4,
    SHF_EXECINSTR = 4,
    SHF_COMPRESSED = 0x800,
    ELFCOMPRESS_ZLIB = 1,
    ELFCOMPRESS_ZSTD = 2,
    NT_GNU_BUILD_ID = 3,
};

struct header_table {
    uint64_t offset;
    uint64_t count;
    uint16_t entry_size;
};

struct section_header {
    uint32_t name, type, link, info;
    uint64_t flags, address, offset, size;
};

static bool recognises(struct bytes image)
{
    return bytes_begin_with(image, "\177ELF");
}

static unspool_arch arch_of(uint16_t machine)
{
    switch (machine) {
    case EM_X86_64:
        return UNSPOOL_ARCH_X86_64;
    case EM_AARCH64:
        return UNSPOOL_ARCH_AARCH64;
    case EM_386:
        return UNSPOOL_ARCH_X86;
    case EM_ARM:
        return UNSPOOL_ARCH_ARM;
    default:
        return UNSPOOL_ARCH_UNKNOWN;
    }
}

bool us_elf_next_note(struct cursor *notes, struct elf_note *note)
{
    uint32_t name_size = cursor_u32(notes), value_size = cursor_u32(notes);
    note->type = cursor_u32(notes);
    struct cursor name = cursor_take(notes, name_size);
    note->owner = cursor_string(&name);
    cursor_skip(notes, -name_size & 3);
    note->value = cursor_bytes(notes, value_size);
    cursor_skip(notes, MIN(-value_size & 3, cursor_left(notes)));
    return !notes->failed;
}

struct bytes us_elf_build_id_in(struct bytes notes)
{
    struct cursor cursor = cursor_over(notes);
    for (struct elf_note note; us_elf_next_note(&cursor, &note);) {
        if (note.type == NT_GNU_BUILD_ID && strcmp(note.owner, "GNU") == 0)
            return note.value;
    }
    return (struct bytes){0};
}

static struct cursor table_entry(const struct object *object, struct header_table table,
                                 uint64_t index)
{
    struct cursor cursor = cursor_at(object->image, table.offset);
    cursor_array(&cursor, index, table.entry_size);
    return cursor_take(&cursor, table.entry_size);
}

static bool read_program_header(const struct object *object, struct header_table table,
                                uint64_t index, struct program_header *header)
{
    struct cursor cursor = table_entry(object, table, index);
    struct segment *segment = &header->segment;
    size_t word = object->address_size;
    header->type = cursor_u32(&cursor);
    uint32_t flags = word == 8 ? cursor_u32(&cursor) : 0;
    segment->file_offset = cursor_uint(&cursor, word);
    segment->link_address = cursor_uint(&cursor, word);
    cursor_skip(&cursor, word);
    header->file_size = cursor_uint(&cursor, word);
    segment->memory_size = cursor_uint(&cursor, word);
    if (word == 4)
        flags = cursor_u32(&cursor);
    segment->executable = flags & PF_X;
    header->is_readable = flags & PF_R;
    segment->contents = bytes_surviving(object->image, segment->file_offset, header->file_size);
    return !cursor.failed;
}

static bool read_section_header(const struct object *object, struct header_table table,
                                uint64_t index, struct section_header *header)
{
    struct cursor cursor = table_entry(object, table, index);
    size_t word = object->address_size;
    header->name = cursor_u32(&cursor);
    header->type = cursor_u32(&cursor);
    header->flags = cursor_uint(&cursor, word);
    header->address = cursor_uint(&cursor, word);
    header->offset = cursor_uint(&cursor, word);
    header->size = cursor_uint(&cursor, word);
    header->link = cursor_u32(&cursor);
    header->info = cursor_u32(&cursor);
    return !cursor.failed;
}

static void read_compression_header(struct section *section, size_t word)
{
    struct cursor cursor = cursor_over(section->stored);
    uint32_t type = (uint32_t)cursor_uint(&cursor, word);
    section->size = cursor_uint(&cursor, word);
    cursor_skip(&cursor, word);
    section->stored = cursor_rest(&cursor);
    section->compression = type == ELFCOMPRESS_ZLIB   ? COMPRESSION_ZLIB
                           : type == ELFCOMPRESS_ZSTD ? COMPRESSION_ZSTD
                                                      : COMPRESSION_UNKNOWN;
}

static bool add_section(struct object *object, const struct section_header *header,
                        struct bytes names)
{
    const char *name = bytes_string_at(names, header->name);
    struct section section = {
        .name = name ? name : "",
        .link_address = header->address,
        .size = header->size,
        .executable = header->flags & SHF_EXECINSTR,
        .type = header->type,
        .link = header->link,
        .info = header->info,
    };
    if (header->type != SHT_NOBITS)
        section.stored = bytes_surviving(object->image, header->offset, header->size);

    if (header->flags & SHF_COMPRESSED) {
        read_compression_header(&section, object->address_size);
    } else if (!us_section_adopt_zdebug(object, &section)) {
        return false;
    } else if (strcmp(section.name, ".gnu_debugdata") == 0) {
        section.compression = COMPRESSION_XZ;
    }
    object->is_android |= strcmp(section.name, ".note.android.ident") == 0;
    if (header->type == SHT_NOTE && !object->build_id.size)
        object->build_id = us_elf_build_id_in(section.stored);
    return vec_push(&object->sections, section);
}

static bool add_sections(struct object *object, struct header_table table, uint32_t names_index)
{
    if (!table.offset)
        return true;

    /* Numbers too large for the file header are kept in section 0. */
    struct section_header header;
    bool readable = read_section_header(object, table, 0, &header);
    if (table.count == 0)
        table.count = header.size;
    if (names_index == SHN_XINDEX)
        names_index = header.link;

    readable = readable && read_section_header(object, table, names_index, &header);
    struct bytes names = bytes_surviving(object->image, header.offset, header.size);
    for (uint64_t i = 0; readable && i < table.count; i++) {
        readable = read_section_header(object, table, i, &header);
        if (readable && !add_section(object, &header, names))
            return false;
    }
    if (!readable)
        us_warn(&object->warner, "%s: its section headers are cut short or damaged", object->path);
    return true;
}

static const char *section_name_of_segment(const struct object *object, uint32_t type)
{
    switch (type) {
    case PT_DYNAMIC:
        return ".dynamic";
    case PT_GNU_EH_FRAME:
        return ".eh_frame_hdr";
    case PT_GNU_SFRAME:
        return ".sframe";
    case PT_ARM_EXIDX:
        return object->arch == UNSPOOL_ARCH_ARM ? ".ARM.exidx" : NULL;
    default:
        return NULL;
    }
}

static struct section section_of_segment(const struct object *object,
                                         const struct program_header *header)
{
    return (struct section){
        .name = section_name_of_segment(object, header->type),
        .link_address = header->segment.link_address,
        .size = header->file_size,
        .stored = header->segment.contents,
        .type = SHT_PROGBITS,
    };
}

/* Also stands in for the section headers, where they were stripped. */
static bool add_segments(struct object *object, struct header_table table)
{
    bool has_sections = object->sections.count > 0;
    struct program_header header;
    for (uint64_t i = 0; i < table.count && read_program_header(object, table, i, &header); i++) {
        if (header.type == PT_LOAD && !vec_push(&object->segments, header.segment))
            return false;
        if (header.type == PT_NOTE && !object->build_id.size)
            object->build_id = us_elf_build_id_in(header.segment.contents);

        struct section section = section_of_segment(object, &header);
        if (!has_sections && section.name && !vec_push(&object->sections, section))
            return false;
    }
    return true;
}

/* The objects that JITs and perf inject write may have addresses for their sections alone. */
static bool add_segments_of_sections(struct object *object)
{
    for (size_t i = 0; i < object->sections.count; i++) {
        const struct section *section = &object->sections.items[i];
        struct segment segment = {section->link_address, section->size,
                                  (uintptr_t)section->stored.data - (uintptr_t)object->image.data,
                                  section->stored, true};
        if (section->executable && section->link_address && !vec_push(&object->segments, segment))
            return false;
    }
    return true;
}

struct file_header {
    uint8_t class, byte_order;
    uint16_t type, names_index;
    struct header_table segments, sections;
};

static bool read_file_header(struct object *object, struct file_header *header)
{
    struct cursor cursor = cursor_at(object->image, 4);
    header->class = cursor_u8(&cursor);
    header->byte_order = cursor_u8(&cursor);
    cursor_skip(&cursor, 10);
    header->type = cursor_u16(&cursor);
    object->arch = arch_of(cursor_u16(&cursor));
    object->address_size = header->class == ELFCLASS32 ? 4 : 8;
    cursor_skip(&cursor, 4);
    object->entry_point = cursor_uint(&cursor, object->address_size);
    header->segments.offset = cursor_uint(&cursor, object->address_size);
    header->sections.offset = cursor_uint(&cursor, object->address_size);
    cursor_skip(&cursor, 6);
    header->segments.entry_size = cursor_u16(&cursor);
    header->segments.count = cursor_u16(&cursor);
    header->sections.entry_size = cursor_u16(&cursor);
    header->sections.count = cursor_u16(&cursor);
    header->names_index = cursor_u16(&cursor);
    struct section_header first;
    if (header->segments.count == PN_XNUM &&
        read_section_header(object, header->sections, 0, &first))
        header->segments.count = first.info;
    return !cursor.failed && (header->class == ELFCLASS32 || header->class == ELFCLASS64);
}

static bool parse(struct object *object, unspool_error *error)
{
    struct file_header header;
    if (!read_file_header(object, &header))
        return us_fail(error, UNSPOOL_ERROR_FORMAT, "%s: its ELF header is cut short or damaged",
                       object->path);
    if (header.byte_order != ELFDATA2LSB)
        return us_fail(error, UNSPOOL_ERROR_UNSUPPORTED, "%s: big-endian ELF is not supported",
                       object->path);
    object->has_fixed_addresses = header.type == ET_EXEC;
    if (!add_sections(object, header.sections, header.names_index) ||
        !add_segments(object, header.segments) ||
        (!header.segments.count && !add_segments_of_sections(object)) ||
        (header.type == ET_REL && !us_elf_link(object)))
        return us_fail_memory(error);
    return true;
}

const struct object_format us_elf_format = {
    .recognises = recognises,
    .parse = parse,
    .list_symbols = us_elf_list_symbols,
};

bool us_elf_visit_program_headers(struct bytes image, program_header_fn *visit, void *context)
{
    struct object object = {.image = image};
    struct file_header file;
    struct program_header header;
    uint64_t count = read_file_header(&object, &file) ? file.segments.count : 0;
    for (uint64_t i = 0; i < count && read_program_header(&object, file.segments, i, &header);
         i++) {
        if (!visit(context, &header))
            return false;
    }
    return true;
}

uint64_t us_elf_dynamic(const struct object *object, uint64_t tag)
{
    struct cursor cursor = cursor_over(object_section_bytes(object, ".dynamic"));
    for (uint64_t found; (found = cursor_uint(&cursor, object->address_size));) {
        uint64_t value = cursor_uint(&cursor, object->address_size);
        if (found == tag)
            return value;
    }
    return 0;
}

/* ---- A binary that is loaded in this process ---- */

static struct header_table native_table(struct bytes program_headers)
{
    uint16_t entry_size = sizeof(void *) == 8 ? 56 : 32;
    return (struct header_table){0, program_headers.size / entry_size, entry_size};
}

bool us_elf_find_loaded(struct bytes page, struct bytes *program_headers, uint64_t *load_bias)
{
    struct object object = {.image = page};
    struct file_header file;
    if (!recognises(page) || !read_file_header(&object, &file))
        return false;
    *program_headers =
        bytes_slice(page, file.segments.offset, file.segments.count * file.segments.entry_size);
    struct program_header header;
    for (uint64_t i = 0;
         i < file.segments.count && read_program_header(&object, file.segments, i, &header); i++) {
        *load_bias =
            (uintptr_t)page.data - (header.segment.link_address - header.segment.file_offset);
        if (header.type == PT_LOAD)
            return true;
    }
    return false;
}

void us_elf_view_loaded(struct object *object, struct bytes program_headers, uint64_t load_bias)
{
    object->format = &us_elf_format;
    object->is_loaded = true;
    object->address_size = sizeof(void *);
    object->image = program_headers;
    struct header_table table = native_table(program_headers);
    struct program_header header;
    for (uint64_t i = 0; i < table.count && read_program_header(object, table, i, &header); i++) {
        uintptr_t address = (uintptr_t)(load_bias + header.segment.link_address);
        /* NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives the bias as a number. */
        const uint8_t *loaded = (const uint8_t *)address;
        header.segment.contents =
            (struct bytes){loaded, header.is_readable ? (size_t)header.file_size : 0};
        struct section section = section_of_segment(object, &header);
        if (header.type == PT_LOAD && object->segments.count < MOST_LOADED_SEGMENTS)
            object->segments.items[object->segments.count++] = header.segment;
        else if (header.type == PT_NOTE && !object->build_id.size)
            object->build_id = us_elf_build_id_in(header.segment.contents);
        else if (section.name && object->sections.count < MOST_LOADED_SECTIONS)
            object->sections.items[object->sections.count++] = section;
    }
    object->image = (struct bytes){0};
}
