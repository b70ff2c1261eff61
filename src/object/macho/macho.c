#include "object/macho/macho.h"

#include "base/words.h"

enum {
    FILE_OBJECT = 1,
    FILE_DYNAMIC_LINKER = 7,
    FILE_DSYM = 10,

    /* Without the bit that says that the loader must know them. */
    COMMAND_SYMBOLS = 0x2,
    COMMAND_THREAD = 0x5,
    COMMAND_DYNAMIC_SYMBOLS = 0xb,
    COMMAND_INSTALL_NAME = 0xd,
    COMMAND_SEGMENT = 0x19,
    COMMAND_UUID = 0x1b,
    COMMAND_FUNCTION_STARTS = 0x26,
    COMMAND_MAIN = 0x28,

    NAME_SIZE = 16,
    UUID_SIZE = 16,
    SYMBOL_SIZE = 16,
    SECTION_HEADER_SIZE = 80,
    MOST_SECTIONS = 1024, /* And segments. */
    MAY_EXECUTE = 4,
    SECTION_TYPE = 0xff,
};

#define SECTION_HAS_INSTRUCTIONS 0x80000400

struct header {
    uint32_t magic, cpu, file_type;
    struct bytes commands;
};

static bool read_header(struct bytes image, struct header *header)
{
    struct cursor cursor = cursor_over(image);
    header->magic = cursor_u32(&cursor);
    header->cpu = cursor_u32(&cursor);
    cursor_skip(&cursor, 4);
    header->file_type = cursor_u32(&cursor);
    cursor_skip(&cursor, 4);
    uint32_t size = cursor_u32(&cursor);
    cursor_skip(&cursor, 8);
    header->commands = cursor_bytes(&cursor, size);
    return !cursor.failed;
}

static bool recognises(struct bytes image)
{
    struct cursor cursor = cursor_over(image);
    uint32_t magic = cursor_u32(&cursor);
    return magic == MACHO_MAGIC_64 || magic == MACHO_MAGIC_32;
}

/* Gives its kind. `body` is what follows its size. */
static uint32_t next_command(struct cursor *commands, struct cursor *body)
{
    uint32_t kind = cursor_u32(commands) & INT32_MAX;
    *body = cursor_take(commands, (uint64_t)cursor_u32(commands) - 8);
    return commands->failed ? 0 : kind;
}

/* Gives the body of the first of its kind, or else a cursor that has failed. */
static struct cursor find_command(const struct header *header, uint32_t kind)
{
    struct cursor body;
    for (struct cursor commands = cursor_over(header->commands); cursor_left(&commands);) {
        if (next_command(&commands, &body) == kind)
            return body;
    }
    return (struct cursor){.failed = true};
}

struct bytes us_macho_uuid(struct bytes image)
{
    struct header header;
    read_header(image, &header);
    struct cursor command = find_command(&header, COMMAND_UUID);
    return cursor_bytes(&command, UUID_SIZE);
}

static struct bytes read_name(struct cursor *cursor)
{
    struct cursor field = cursor_take(cursor, NAME_SIZE);
    return cursor_until(&field, 0);
}

/* "__text" becomes ".text". Gives NULL if memory ran out. */
static const char *elf_name_of(struct object *object, struct bytes name)
{
    /* Mostly those that were cut to fit. */
    static const char *const irregular[][2] = {
        {"__debug_str_offs", ".debug_str_offsets"},
        {"__zdebug_str_off", ".zdebug_str_offsets"},
        {"__zdebug_line_st", ".zdebug_line_str"},
        {"__zdebug_rnglist", ".zdebug_rnglists"},
        {"__go_module", ".go.module"},
    };
    for (size_t i = 0; i < COUNT_OF(irregular); i++) {
        if (bytes_equal(name, bytes_of_string(irregular[i][0])))
            return irregular[i][1];
    }
    size_t dropped = bytes_begin_with(name, "__");
    name = bytes_surviving(name, dropped, NAME_SIZE);
    char *copy = us_arena_string(&object->arena, name.data, name.size);
    if (copy && dropped)
        copy[0] = '.';
    return copy;
}

struct parser {
    struct object *object;
    struct header header;
    bool is_damaged;
};

static struct bytes part_of_file(struct parser *parser, uint64_t offset, uint64_t size)
{
    struct bytes part = bytes_surviving(parser->object->image, offset, size);
    parser->is_damaged |= part.size < size;
    return part;
}

static bool add_section(struct parser *parser, struct cursor header)
{
    struct object *object = parser->object;
    struct section section = {.name = elf_name_of(object, read_name(&header))};
    cursor_skip(&header, NAME_SIZE);
    section.link_address = cursor_u64(&header);
    section.size = cursor_u64(&header);
    uint32_t offset = cursor_u32(&header);
    cursor_skip(&header, 12);
    uint32_t flags = cursor_u32(&header);
    section.type = flags & SECTION_TYPE;
    section.executable = flags & SECTION_HAS_INSTRUCTIONS;
    section.link = cursor_u32(&header);
    section.info = cursor_u32(&header);
    /* Neither zeros nor a dSYM's code are in the file. */
    section.stored = part_of_file(parser, offset, offset ? section.size : 0);
    return section.name && us_section_adopt_zdebug(object, &section) &&
           vec_push(&object->sections, section);
}

static bool add_segment(struct parser *parser, struct cursor command)
{
    struct object *object = parser->object;
    struct bytes name = read_name(&command);
    struct segment segment = {.link_address = cursor_u64(&command)};
    segment.memory_size = cursor_u64(&command);
    uint64_t offset = cursor_u64(&command), size = cursor_u64(&command);
    cursor_skip(&command, 4);
    uint32_t protection = cursor_u32(&command), section_count = cursor_u32(&command);
    cursor_skip(&command, 4);
    struct cursor sections =
        cursor_over(cursor_array(&command, section_count, SECTION_HEADER_SIZE));
    parser->is_damaged |= command.failed;
    while (cursor_left(&sections) && object->sections.count <= MOST_SECTIONS) {
        if (!add_section(parser, cursor_take(&sections, SECTION_HEADER_SIZE)))
            return false;
    }
    if (bytes_equal(name, bytes_of_string("__TEXT")))
        object->link_base = segment.link_address;
    segment.executable = protection & MAY_EXECUTE;
    /* What a dSYM keeps of a segment does not lie at its start. */
    segment.contents =
        part_of_file(parser, offset, parser->header.file_type == FILE_DSYM ? 0 : size);
    bool is_loaded = protection && segment.memory_size;
    return !is_loaded || vec_push(&object->segments, segment);
}

/* The linker's tables lie outside all sections. A command gives an offset and a count for each. */
static bool add_table(struct parser *parser, const char *name, struct cursor *command,
                      uint64_t item_size)
{
    uint32_t offset = cursor_u32(command);
    struct bytes table = part_of_file(parser, offset, cursor_u32(command) * item_size);
    return vec_push(&parser->object->sections,
                    (struct section){.name = name, .size = table.size, .stored = table});
}

static bool add_tables(struct parser *parser)
{
    enum {
        BEFORE_INDIRECT_SYMBOLS = 48
    };
    struct cursor symbols = find_command(&parser->header, COMMAND_SYMBOLS);
    struct cursor starts = find_command(&parser->header, COMMAND_FUNCTION_STARTS);
    struct cursor dynamic = find_command(&parser->header, COMMAND_DYNAMIC_SYMBOLS);
    cursor_skip(&dynamic, BEFORE_INDIRECT_SYMBOLS);
    return add_table(parser, ".symtab", &symbols, SYMBOL_SIZE) &&
           add_table(parser, ".strtab", &symbols, 1) &&
           add_table(parser, ".function_starts", &starts, 1) &&
           add_table(parser, ".indirect_symbols", &dynamic, 4);
}

/* dyld calls main(). dyld itself, and a static program, are given a thread's registers instead. */
static void find_entry_point(struct object *object, const struct header *header)
{
    enum {
        X86_64_RIP = 16,
        ARM64_PC = 32
    };
    struct cursor called = find_command(header, COMMAND_MAIN);
    struct cursor thread = find_command(header, COMMAND_THREAD);
    cursor_skip(&thread, 8 + 8 * (header->cpu == CPU_ARM64 ? ARM64_PC : X86_64_RIP));
    object->is_entry_called = !called.failed;
    object->entry_point =
        called.failed ? cursor_u64(&thread) : object->link_base + cursor_u64(&called);
}

static bool is_of_the_system(const struct header *header)
{
    struct cursor command = find_command(header, COMMAND_INSTALL_NAME);
    struct bytes body = cursor_rest(&command), folder = bytes_of_string("/usr/lib/system/");
    return header->file_type == FILE_DYNAMIC_LINKER ||
           bytes_equal(bytes_slice(body, (uint64_t)cursor_u32(&command) - 8, folder.size), folder);
}

static bool parse(struct object *object, unspool_error *error)
{
    struct parser parser = {.object = object};
    const struct header *header = &parser.header;
    if (!read_header(object->image, &parser.header))
        return us_fail(error, UNSPOOL_ERROR_FORMAT, "%s: its Mach-O header is cut short or damaged",
                       object->path);
    if (header->magic != MACHO_MAGIC_64)
        return us_fail(error, UNSPOOL_ERROR_UNSUPPORTED, "%s: 32-bit Mach-O is not supported",
                       object->path);
    struct cursor commands = cursor_over(header->commands), body;
    while (cursor_left(&commands)) {
        if (next_command(&commands, &body) == COMMAND_SEGMENT && !add_segment(&parser, body))
            return us_fail_memory(error);
        if (MAX(object->sections.count, object->segments.count) > MOST_SECTIONS)
            return us_fail(error, UNSPOOL_ERROR_LIMIT, "%s: it has over %d sections or segments",
                           object->path, MOST_SECTIONS);
    }
    if (!add_tables(&parser))
        return us_fail_memory(error);
    if (commands.failed || parser.is_damaged)
        us_warn(&object->warner, "%s: its sections are cut short or damaged", object->path);

    for (size_t i = 0; i < object->segments.count; i++) {
        struct segment *segment = &object->segments.items[i];
        segment->file_offset = segment->link_address - object->link_base;
    }
    object->arch = header->cpu == CPU_X86_64  ? UNSPOOL_ARCH_X86_64
                   : header->cpu == CPU_ARM64 ? UNSPOOL_ARCH_AARCH64
                                              : UNSPOOL_ARCH_UNKNOWN;
    object->address_size = 8;
    object->is_apple = object->has_47_bit_addresses = true;
    object->is_of_apple_system = is_of_the_system(header);
    object->is_relocatable = header->file_type == FILE_OBJECT;
    object->build_id = us_macho_uuid(object->image);
    find_entry_point(object, header);
    return true;
}

const struct object_format us_macho_format = {
    .recognises = recognises,
    .parse = parse,
    .list_symbols = us_macho_list_symbols,
};
