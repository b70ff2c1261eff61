#include "object/pe/pe.h"

#include "base/words.h"

enum {
    MACHINE_X86 = 0x14c,
    MACHINE_X86_64 = 0x8664,
    MACHINE_ARM64 = 0xaa64,
    MAGIC_PE32 = 0x10b,
    MAGIC_PE32_PLUS = 0x20b,
    HEADER_POINTER = 0x3c,
    SECTION_HEADER_SIZE = 40,
    MOST_SECTIONS = 1024,
    SECTION_IS_EXECUTABLE = 0x20000000,
    DEBUG_ENTRY_SIZE = 28,
    DEBUG_CODEVIEW = 2,
    GUID_AND_AGE_SIZE = 20,
    HYBRID_POINTER = 200, /* In the load configuration. */
    MOST_CODE_RANGES = 256,
    RANGE_IS_X86_64 = 2,
};

struct header {
    uint16_t machine, section_count;
    uint8_t address_size;
    uint32_t time_stamp, symbols_offset, symbol_count, entry_point, image_size, headers_size;
    uint64_t image_base;
    struct bytes directories, sections;
};

/* Gives a cursor that is just past the signature. */
static struct cursor find_header(struct bytes image)
{
    struct cursor pointer = cursor_at(image, HEADER_POINTER);
    struct cursor cursor = cursor_at(image, cursor_u32(&pointer));
    if (!bytes_equal(cursor_bytes(&cursor, 4), (struct bytes){(const uint8_t *)"PE\0", 4}))
        cursor_fail(&cursor);
    return cursor;
}

static bool recognises(struct bytes image)
{
    return bytes_begin_with(image, "MZ") && !find_header(image).failed;
}

static bool read_header(struct bytes image, struct header *header)
{
    struct cursor cursor = find_header(image);
    header->machine = cursor_u16(&cursor);
    header->section_count = cursor_u16(&cursor);
    header->time_stamp = cursor_u32(&cursor);
    header->symbols_offset = cursor_u32(&cursor);
    header->symbol_count = cursor_u32(&cursor);
    uint16_t optional_size = cursor_u16(&cursor);
    cursor_skip(&cursor, 2);
    struct cursor optional = cursor_take(&cursor, optional_size);
    header->sections = cursor_array(&cursor, header->section_count, SECTION_HEADER_SIZE);

    uint16_t magic = cursor_u16(&optional);
    size_t word = header->address_size = magic == MAGIC_PE32 ? 4 : 8;
    cursor_skip(&optional, 14);
    header->entry_point = cursor_u32(&optional);
    cursor_skip(&optional, 12 - word);
    header->image_base = cursor_uint(&optional, word);
    cursor_skip(&optional, 24);
    header->image_size = cursor_u32(&optional);
    header->headers_size = cursor_u32(&optional);
    cursor_skip(&optional, 12 + 4 * word);
    uint64_t directories_size = 8 * (uint64_t)cursor_u32(&optional);
    header->directories = cursor_bytes(&optional, MIN(directories_size, cursor_left(&optional)));
    return !cursor.failed && !optional.failed && (magic == MAGIC_PE32 || magic == MAGIC_PE32_PLUS);
}

static unspool_arch arch_of(const struct header *header)
{
    if (header->address_size == 4)
        return header->machine == MACHINE_X86 ? UNSPOOL_ARCH_X86 : UNSPOOL_ARCH_UNKNOWN;
    return header->machine == MACHINE_X86_64  ? UNSPOOL_ARCH_X86_64
           : header->machine == MACHINE_ARM64 ? UNSPOOL_ARCH_AARCH64
                                              : UNSPOOL_ARCH_UNKNOWN;
}

struct bytes us_pe_directory(const struct object *object, enum pe_directory which)
{
    struct header header;
    if (object->format != &us_pe_format || !read_header(object->image, &header))
        return (struct bytes){0};
    struct cursor cursor = cursor_at(header.directories, 8 * (uint64_t)which);
    uint32_t rva = cursor_u32(&cursor), size = cursor_u32(&cursor);
    return bytes_surviving(pe_bytes_at(object, rva), 0, rva ? size : 0);
}

/* What follows the signature of the CodeView record: a GUID, an age and a path. */
static struct cursor find_codeview(const struct object *object)
{
    struct cursor entries = cursor_over(us_pe_directory(object, PE_DEBUG));
    while (cursor_left(&entries)) {
        struct cursor entry = cursor_at(cursor_bytes(&entries, DEBUG_ENTRY_SIZE), 12);
        uint32_t type = cursor_u32(&entry), size = cursor_u32(&entry), rva = cursor_u32(&entry);
        struct cursor record =
            cursor_over(rva ? bytes_slice(pe_bytes_at(object, rva), 0, size)
                            : bytes_slice(object->image, cursor_u32(&entry), size));
        if (type == DEBUG_CODEVIEW &&
            bytes_equal(cursor_bytes(&record, 4), bytes_of_string("RSDS")))
            return record;
    }
    return (struct cursor){0};
}

bool us_pe_identity(const struct object *object, struct pe_identity *identity)
{
    struct header header;
    *identity = (struct pe_identity){0};
    if (object->format != &us_pe_format || !read_header(object->image, &header))
        return false;
    struct cursor record = find_codeview(object);
    cursor_skip(&record, GUID_AND_AGE_SIZE);
    const char *path = cursor_string(&record);
    *identity = (struct pe_identity){header.time_stamp, header.image_size, *path ? path : NULL};
    return true;
}

/* The low two bits of each start tell the kind of code. */
static struct cursor find_code_ranges(const struct object *object)
{
    struct header header;
    struct cursor pointer = cursor_at(us_pe_directory(object, PE_CONFIGURATION), HYBRID_POINTER);
    uint64_t address = cursor_u64(&pointer);
    if (!address || !read_header(object->image, &header))
        return (struct cursor){0};
    struct cursor hybrid =
        cursor_at(pe_bytes_at(object, (uint32_t)(address - header.image_base)), 4);
    uint32_t rva = cursor_u32(&hybrid), count = cursor_u32(&hybrid);
    return cursor_over(
        bytes_surviving(pe_bytes_at(object, rva), 0, 8ULL * MIN(count, MOST_CODE_RANGES)));
}

bool us_pe_is_arm64ec(const struct object *object, uint64_t link_address)
{
    if (object->arch != UNSPOOL_ARCH_X86_64)
        return false;
    for (struct cursor ranges = find_code_ranges(object); cursor_left(&ranges);) {
        uint32_t start = cursor_u32(&ranges), size = cursor_u32(&ranges);
        if (link_address - object->link_base - (start & ~3U) < size)
            return (start & 3) != RANGE_IS_X86_64;
    }
    return false;
}

/* A name of more than eight bytes is a slash and its offset among the strings, in decimal. */
static const char *name_of_section(struct object *object, struct bytes field, struct bytes strings)
{
    struct cursor cursor = cursor_over(field);
    struct bytes name = cursor_until(&cursor, 0);
    if (bytes_equal(name, bytes_of_string(".eh_fram"))) /* Where there are no strings. */
        return ".eh_frame";
    cursor = cursor_over(name);
    bool is_long = cursor_u8(&cursor) == '/';
    uint64_t offset = 0;
    while (is_long && cursor_left(&cursor))
        offset = offset * 10 + (uint8_t)(cursor_u8(&cursor) - '0');
    const char *long_name = is_long ? bytes_string_at(strings, offset) : NULL;
    return long_name ? long_name : us_arena_string(&object->arena, name.data, name.size);
}

static bool add_section(struct object *object, struct cursor header, struct bytes strings,
                        bool is_loaded)
{
    struct section section = {.name = name_of_section(object, cursor_bytes(&header, 8), strings)};
    uint32_t memory_size = cursor_u32(&header), rva = cursor_u32(&header);
    uint32_t file_size = cursor_u32(&header), offset = cursor_u32(&header);
    cursor_skip(&header, 12);
    section.executable = cursor_u32(&header) & SECTION_IS_EXECUTABLE;
    section.link_address = object->link_base + rva;
    section.size = memory_size ? memory_size : file_size;
    section.stored = is_loaded ? bytes_surviving(object->image, rva, section.size)
                               : bytes_surviving(object->image, offset,
                                                 offset ? MIN(file_size, section.size) : 0);
    struct segment segment = {section.link_address, section.size, rva, section.stored,
                              section.executable};
    return section.name && us_section_adopt_zdebug(object, &section) &&
           vec_push(&object->sections, section) && vec_push(&object->segments, segment);
}

/* The symbols lie outside all sections, and their strings follow them, after a size. */
static void find_coff_tables(struct bytes image, const struct header *header,
                             struct section *symbols, struct section *strings)
{
    uint64_t size = (uint64_t)header->symbol_count * COFF_SYMBOL_SIZE;
    struct cursor cursor = cursor_at(image, header->symbols_offset + size);
    symbols->stored = bytes_surviving(image, header->symbols_offset, size);
    strings->stored = bytes_surviving(image, header->symbols_offset + size, cursor_u32(&cursor));
}

static bool add_sections(struct object *object, const struct header *header, bool is_loaded)
{
    struct section symbols = {.name = ".symtab", .type = COFF_SYMBOLS};
    struct section strings = {.name = ".strtab"};
    if (header->symbols_offset && !is_loaded)
        find_coff_tables(object->image, header, &symbols, &strings);
    for (struct cursor cursor = cursor_over(header->sections); cursor_left(&cursor);) {
        if (!add_section(object, cursor_take(&cursor, SECTION_HEADER_SIZE), strings.stored,
                         is_loaded))
            return false;
    }
    symbols.size = symbols.stored.size;
    strings.size = strings.stored.size;
    struct segment headers = {object->link_base, header->headers_size, 0,
                              bytes_surviving(object->image, 0, header->headers_size), false};
    return vec_push(&object->segments, headers) && vec_push(&object->sections, symbols) &&
           vec_push(&object->sections, strings);
}

bool us_pe_add_bare_sections(struct object *object, uint16_t machine, struct bytes headers)
{
    struct header header = {machine, .address_size = machine == MACHINE_X86 ? 4 : 8};
    object->arch = arch_of(&header);
    object->address_size = header.address_size;
    struct cursor cursor = cursor_over(headers);
    for (size_t i = 0; i < MOST_SECTIONS && cursor_left(&cursor); i++) {
        if (!add_section(object, cursor_take(&cursor, SECTION_HEADER_SIZE), (struct bytes){0},
                         false))
            return false;
        object->sections.items[i].stored = object->segments.items[i].contents = (struct bytes){0};
    }
    return true;
}

static bool is_cut_short(const struct object *object, const struct header *header)
{
    for (struct cursor cursor = cursor_over(header->sections); cursor_left(&cursor);) {
        struct cursor section = cursor_at(cursor_bytes(&cursor, SECTION_HEADER_SIZE), 16);
        uint64_t size = cursor_u32(&section), offset = cursor_u32(&section);
        if (offset && offset + size > object->image.size)
            return true;
    }
    return false;
}

static bool parse_as(struct object *object, bool is_loaded, unspool_error *error)
{
    struct header header;
    if (!read_header(object->image, &header))
        return us_fail(error, UNSPOOL_ERROR_FORMAT, "%s: its PE header is cut short or damaged",
                       object->path);
    if (header.section_count > MOST_SECTIONS)
        return us_fail(error, UNSPOOL_ERROR_LIMIT, "%s: it has %u sections, and the limit is %d",
                       object->path, header.section_count, MOST_SECTIONS);
    if (!is_loaded && is_cut_short(object, &header))
        us_warn(&object->warner, "%s: its sections are cut short or damaged", object->path);
    object->arch = arch_of(&header);
    object->address_size = header.address_size;
    object->link_base = header.image_base;
    object->callees_pop = object->arch == UNSPOOL_ARCH_X86;
    object->is_entry_called = object->has_47_bit_addresses = true;
    object->entry_point = header.entry_point ? header.image_base + header.entry_point : 0;
    if (!add_sections(object, &header, is_loaded) || !us_pe_add_go_sections(object))
        return us_fail_memory(error);
    struct cursor codeview = find_codeview(object);
    object->build_id = cursor_bytes(&codeview, GUID_AND_AGE_SIZE);
    return true;
}

static bool parse(struct object *object, unspool_error *error)
{
    return parse_as(object, false, error);
}

const struct object_format us_pe_format = {
    .recognises = recognises,
    .parse = parse,
    .list_symbols = us_pe_list_symbols,
};

struct object *us_pe_from_loaded_image(const char *name, struct bytes image, struct warner warner,
                                       unspool_error *error)
{
    struct object *object = us_object_new(name, warner, error);
    if (!object)
        return NULL;
    object->format = &us_pe_format;
    object->image = image;
    if (parse_as(object, true, error))
        return object;
    us_object_close(object);
    return NULL;
}

bool us_pe_view_loaded(struct object *object, struct bytes first_page)
{
    struct header header;
    if (!read_header(first_page, &header))
        return false;
    struct bytes whole = {first_page.data, header.image_size};
    object->format = &us_pe_format;
    object->image = bytes_surviving(first_page, 0, header.headers_size);
    object->address_size = header.address_size;
    object->is_loaded = object->is_entry_called = true;
    for (struct cursor cursor = cursor_over(header.sections); cursor_left(&cursor);) {
        struct cursor section = cursor_at(cursor_bytes(&cursor, SECTION_HEADER_SIZE), 8);
        uint32_t size = cursor_u32(&section), rva = cursor_u32(&section);
        cursor_skip(&section, 20);
        if (cursor_u32(&section) & SECTION_IS_EXECUTABLE &&
            object->segments.count + 1 < MOST_LOADED_SEGMENTS)
            object->segments.items[object->segments.count++] =
                (struct segment){rva, size, rva, bytes_surviving(whole, rva, size), true};
    }
    object->segments.items[object->segments.count++] =
        (struct segment){0, whole.size, 0, whole, false};
    struct cursor codeview = find_codeview(object);
    object->build_id = cursor_bytes(&codeview, GUID_AND_AGE_SIZE);
    return true;
}
