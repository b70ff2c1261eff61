/* A symbol file's encoding and its first lines, which say what binary it describes. */
#include "object/breakpad/breakpad.h"

#include <stdlib.h>

#include "base/file.h"
#include "base/words.h"

enum {
    LONGEST_HEADER = 16 << 10,
    LONGEST_BUILD_ID = 64,
};

static const char gzip_magic[] = "\x1f\x8b", utf16_mark[] = "\xff\xfe";

static struct cursor start_of_text(struct bytes text)
{
    struct cursor start = cursor_over(bytes_surviving(text, 0, LONGEST_HEADER));
    cursor_skip_byte_order_mark(&start);
    cursor_skip_blanks(&start);
    return start;
}

static bool begins_with_module_in_utf16(struct bytes image)
{
    static const uint8_t keyword[] = {'M', 0, 'O', 0, 'D', 0, 'U', 0, 'L', 0, 'E', 0};
    struct cursor start = cursor_over(bytes_surviving(image, strlen(utf16_mark), LONGEST_HEADER));
    cursor_skip_blanks(&start);
    return bytes_begin_with(image, utf16_mark) &&
           bytes_equal(cursor_bytes(&start, sizeof keyword),
                       (struct bytes){keyword, sizeof keyword});
}

static bool recognises(struct bytes image)
{
    struct cursor start = start_of_text(image);
    return us_skip_word(&start, "MODULE") || bytes_begin_with(image, gzip_magic) ||
           begins_with_module_in_utf16(image);
}

static bool unpack(struct breakpad_file *file, unspool_error *error)
{
    const char *path = file->object->path;
    /* Only unpacking a whole file shows what is in it, which is too costly for every archive. */
    if (!us_is_named_as_symbol_file(path))
        return us_refuse_format(path, file->text, error);
    const char *failure = us_decompress_within(us_room_to_unpack(file->object), COMPRESSION_GZIP,
                                               file->text, 0, &file->text);
    if (failure)
        return us_fail_to_parse(error, path, failure);
    file->own_text =
        (struct text){(char *)file->text.data, file->text.size, file->text.size, false};
    return true;
}

/* PowerShell writes UTF-16 when dump_syms is redirected to a file. */
static bool convert_from_utf16(struct breakpad_file *file, unspool_error *error)
{
    struct text converted = {0};
    us_text_add_utf16(&converted, bytes_surviving(file->text, strlen(utf16_mark), file->text.size));
    us_text_free(&file->own_text);
    file->own_text = converted;
    file->text = text_bytes(&converted);
    return !converted.failed || us_fail_memory(error);
}

static bool is_word_in_any_case(struct bytes word, const char *lower)
{
    bool is_same = word.size == strlen(lower);
    for (size_t i = 0; is_same && i < word.size; i++)
        is_same = (word.data[i] | ' ') == lower[i];
    return is_same;
}

static enum dumped_format format_of_system(struct bytes system)
{
    if (is_word_in_any_case(system, "windows"))
        return DUMPED_PE;
    return is_word_in_any_case(system, "mac") || is_word_in_any_case(system, "ios") ? DUMPED_MACHO
                                                                                    : DUMPED_ELF;
}

static unspool_arch arch_of_processor(struct bytes processor)
{
    /* Each may have a variant after it, as in "x86_64h", "arm64e" and "armv7". */
    static const struct {
        const char *prefix;
        unspool_arch arch;
    } arches[] = {
        {"x86_64", UNSPOOL_ARCH_X86_64},    {"amd64", UNSPOOL_ARCH_X86_64},
        {"x86", UNSPOOL_ARCH_X86},          {"i386", UNSPOOL_ARCH_X86},
        {"arm64_32", UNSPOOL_ARCH_UNKNOWN}, {"arm64", UNSPOOL_ARCH_AARCH64},
        {"aarch64", UNSPOOL_ARCH_AARCH64},  {"arm", UNSPOOL_ARCH_ARM},
    };
    for (size_t i = 0; i < COUNT_OF(arches); i++) {
        if (bytes_begin_with(processor, arches[i].prefix))
            return arches[i].arch;
    }
    return UNSPOOL_ARCH_UNKNOWN;
}

/* Two digits a byte. */
static bool read_hex_bytes(struct bytes digits, uint8_t *out)
{
    for (struct cursor rest = cursor_over(digits); cursor_left(&rest);) {
        struct cursor pair = cursor_take(&rest, 2);
        *out++ = (uint8_t)cursor_hex(&pair);
        if (pair.failed)
            return false;
    }
    return true;
}

/* Gives the build id that a debug id was made from, or its first 16 bytes. Empty if it is none. */
static struct bytes read_debug_id(enum dumped_format format, struct bytes digits, uint8_t *id)
{
    uint8_t guid[GUID_BYTES] = {0};
    struct cursor rest = cursor_over(digits);
    bool is_read = read_hex_bytes(cursor_bytes(&rest, 2 * sizeof guid), guid);
    uint32_t age = cursor_left(&rest) ? (uint32_t)cursor_hex(&rest) : 0;
    for (size_t i = 0; i < GUID_BYTES; i++)
        id[place_in_build_id(format, i)] = guid[i];
    memcpy(id + GUID_BYTES, &age, sizeof age);
    size_t size = GUID_BYTES + (format == DUMPED_PE ? sizeof age : 0);
    return (struct bytes){id, is_read && !rest.failed ? size : 0};
}

static struct bytes find_code_id(struct cursor header)
{
    while (cursor_left(&header)) {
        struct cursor line = us_next_line(&header);
        if (cursor_left(&line) && !us_skip_word(&line, "INFO"))
            break;
        if (us_skip_word(&line, "CODE_ID"))
            return cursor_word(&line);
    }
    return (struct bytes){0};
}

/* An ELF file's code id is its whole build id. Gives `start` if it does not go with that. */
static struct bytes complete_build_id(const struct breakpad_file *file, struct bytes start,
                                      uint8_t *room)
{
    struct bytes whole = {room, file->code_id.size / 2};
    if (file->format != DUMPED_ELF || !whole.size || whole.size > LONGEST_BUILD_ID ||
        !read_hex_bytes(bytes_slice(file->code_id, 0, 2 * whole.size), room))
        return start;
    char debug_id[DEBUG_ID_ROOM];
    write_debug_id(debug_id, file->format, whole);
    return strcmp(debug_id, file->debug_id) == 0 ? whole : start;
}

static bool read_header(struct breakpad_file *file, unspool_error *error)
{
    struct object *object = file->object;
    struct cursor header = start_of_text(file->text), line = us_next_line(&header);
    if (!us_skip_word(&line, "MODULE"))
        return us_refuse_format(object->path, file->text, error);
    file->format = format_of_system(cursor_word(&line));
    object->arch = arch_of_processor(cursor_word(&line));
    object->address_size =
        object->arch == UNSPOOL_ARCH_X86 || object->arch == UNSPOOL_ARCH_ARM ? 4 : 8;
    uint8_t short_room[GUID_BYTES + sizeof(uint32_t)], long_room[LONGEST_BUILD_ID];
    struct bytes id = read_debug_id(file->format, cursor_word(&line), short_room);
    cursor_skip_blanks(&line);
    file->name = cursor_rest(&line);
    if (!id.size)
        return us_fail(error, UNSPOOL_ERROR_FORMAT, "%s: its MODULE line has no valid id",
                       object->path);
    if (file->name.size && memchr(file->name.data, '\r', file->name.size))
        return us_fail(error, UNSPOOL_ERROR_FORMAT, "%s: its lines end in CR alone; use LF or CRLF",
                       object->path);
    file->body_offset = cursor_offset(&header, file->text);
    file->code_id = find_code_id(header);
    write_debug_id(file->debug_id, file->format, id);
    if (!file->debug_id[strspn(file->debug_id, "0")])
        return true; /* The binary had no id. */
    id = complete_build_id(file, id, long_room);
    object->build_id = (struct bytes){us_arena_copy(&object->arena, id.data, id.size), id.size};
    return object->build_id.data || us_fail_memory(error);
}

static bool parse(struct object *object, unspool_error *error)
{
    /* Where its code lies is not known before the whole file is read. */
    struct segment everything = {.memory_size = UINT64_MAX, .executable = true};
    struct breakpad_file *file = object->breakpad = calloc(1, sizeof *file);
    if (!file || !vec_push(&object->segments, everything))
        return us_fail_memory(error);
    file->object = object;
    file->text = object->image;
    return (!bytes_begin_with(file->text, gzip_magic) || unpack(file, error)) &&
           (!bytes_begin_with(file->text, utf16_mark) || convert_from_utf16(file, error)) &&
           read_header(file, error);
}

/* Lists none, as each name would have to be copied. symbols/breakpad/ finds them on demand. */
static bool list_symbols(struct object *object, struct symbol_list *list)
{
    (void)object, (void)list;
    return true;
}

static void release(struct object *object)
{
    struct breakpad_file *file = object->breakpad;
    if (!file)
        return;
    for (size_t kind = 0; kind < RECORD_KIND_COUNT; kind++)
        free(file->index.records[kind].items);
    us_text_free(&file->own_text);
    free(file);
}

static size_t heap_size(const struct object *object)
{
    const struct breakpad_file *file = object->breakpad;
    return sizeof *file + file->own_text.capacity + heap_count_get(&file->index_size);
}

const struct object_format us_breakpad_format = {recognises, parse, list_symbols, release,
                                                 heap_size};
