#include "runtimes/python/code.h"

#include <stdlib.h>

#include "base/sort.h"
#include "base/utf8.h"
#include "object/module.h"

enum {
    LONGEST_STRING = 4096, /* In characters. The rest is left out. */
    LARGEST_LINE_TABLE = 16 << 20,
    LARGEST_CACHE = 256 << 20, /* Only a damaged process has more. */
};

/* ---- Tables of lines ---- */

static void add_range(struct python_codes *codes, uint64_t start, int64_t line)
{
    struct line_range range = {start, line > 0 && line <= UINT32_MAX ? (uint32_t)line : 0};
    size_t count = codes->ranges.count;
    if (!count || codes->ranges.items[count - 1].line != range.line)
        codes->is_out_of_memory |= !vec_push(&codes->ranges, range);
}

/* 3.10 has pairs: a number of bytes, and a change of line. */
static void decode_pairs(struct python_codes *codes, struct cursor table, int64_t line)
{
    const int64_t no_line = -128;
    uint64_t start = 0;
    while (cursor_left(&table) >= 2) {
        uint8_t size = cursor_u8(&table);
        int64_t change = sign_extend(cursor_u8(&table), 8);
        line += change == no_line ? 0 : change;
        if (size)
            add_range(codes, start, change == no_line ? 0 : line);
        start += size;
    }
    add_range(codes, start, 0);
}

/* Six bits a byte, and the sign in the lowest. */
static int64_t read_change_of_line(struct cursor *table)
{
    uint64_t value = 0;
    for (unsigned shift = 0, more = 1; more && shift < 36; shift += 6) {
        uint8_t byte = cursor_u8(table);
        value |= (uint64_t)(byte & 63) << shift;
        more = byte & 64;
    }
    return value & 1 ? -(int64_t)(value >> 1) : (int64_t)(value >> 1);
}

/* From 3.11, only an entry's first byte has its top bit set. It holds a kind and a size. */
static void decode_locations(struct python_codes *codes, struct cursor table, int64_t line)
{
    enum {
        FIRST_ONE_LINE_KIND = 10,
        KIND_WITHOUT_COLUMNS = 13,
        LONG_KIND,
        KIND_WITHOUT_LINE,
    };
    uint64_t start = 0;
    while (cursor_left(&table)) {
        uint8_t first = cursor_u8(&table);
        if (!(first & 128))
            continue;
        int kind = first >> 3 & 15;
        if (kind == KIND_WITHOUT_COLUMNS || kind == LONG_KIND)
            line += read_change_of_line(&table);
        else if (kind >= FIRST_ONE_LINE_KIND && kind < KIND_WITHOUT_COLUMNS)
            line += kind - FIRST_ONE_LINE_KIND;
        add_range(codes, start, kind == KIND_WITHOUT_LINE ? 0 : line);
        start += 2 * ((first & 7U) + 1);
    }
    add_range(codes, start, 0);
}

uint32_t us_python_line(const struct python_code *code, int32_t offset)
{
    if (offset < 0)
        return code->first_line;
    size_t count =
        count_keys_up_to(code->ranges, code->range_count, sizeof *code->ranges, (uint64_t)offset);
    return count ? code->ranges[count - 1].line : 0;
}

/* ---- Strings ---- */

static void add_character(struct text *text, uint32_t character)
{
    bool is_valid = character && character >> 11 != 0x1b && character <= 0x10ffff;
    /* A path that is not UTF-8 has each stray byte as a lone surrogate. */
    if (character >= 0xdc80 && character <= 0xdcff)
        text_add_char(text, (char)character);
    else
        text_add_utf8(text, is_valid ? character : 0xfffd);
}

/* One attempt to read a code object, from memory of one age. */
struct reading {
    struct python_codes *codes;
    struct runtime_memory memory;
    struct python_walk walk;
    bool has_failed;
};

/* BPF cannot copy a page of the binary that the process has not touched, but the file has it. */
static void read_part_bytes(struct reading *reading, uint64_t address, void *out, size_t size)
{
    const struct runtime_image *image = reading->codes->image;
    if (!size || runtime_read(&reading->memory, address, out, size))
        return;
    struct cursor in_file =
        cursor_over(us_object_bytes_at(image->module->binary, address - image->load_bias));
    cursor_copy(&in_file, out, size);
    reading->has_failed |= in_file.failed;
}

/* Gives at most `longest` units of a part's contents, in `codes->raw`. */
static struct python_contents read_part(struct reading *reading, enum code_part part,
                                        size_t longest)
{
    const struct python_layout *layout = reading->codes->layout;
    struct text *raw = &reading->codes->raw;
    uint64_t address = address_of_part(layout, &reading->walk.code, part);
    struct python_block head = {0};
    read_part_bytes(reading, address, &head,
                    part == CODE_LINES ? layout->bytes_data : layout->ascii_data);
    struct python_contents contents = contents_of(layout, &head, part);
    size_t size = (size_t)MIN(contents.length, longest) * contents.unit_size;
    raw->size = 0;
    if (!reading->has_failed && text_reserve(raw, size)) {
        read_part_bytes(reading, address + contents.start, raw->data, size);
        raw->size = size;
    }
    return contents;
}

static const char *read_string(struct reading *reading, enum code_part part)
{
    struct python_codes *codes = reading->codes;
    size_t unit_size = read_part(reading, part, LONGEST_STRING).unit_size;
    if (reading->has_failed || (unit_size != 1 && unit_size != 2 && unit_size != 4))
        return NULL;
    codes->decoded.size = 0;
    for (struct cursor units = cursor_over(text_bytes(&codes->raw)); cursor_left(&units);)
        add_character(&codes->decoded, (uint32_t)cursor_uint(&units, unit_size));
    const struct dict_entry *entry = us_dict_intern(&codes->strings, text_bytes(&codes->decoded));
    codes->is_out_of_memory |= !entry;
    return entry ? entry->key : NULL;
}

/* ---- Code objects ---- */

/* Whether the frame's code object is still at its address. */
static bool is_there(struct reading *reading, struct python_entry frame)
{
    return read_code_object(reading->codes->layout, &reading->memory, &reading->walk,
                            frame.address) &&
           reading->walk.last_key == frame.key;
}

static struct python_code *read_code(struct reading *reading, struct python_entry frame)
{
    struct python_codes *codes = reading->codes;
    const struct python_layout *layout = codes->layout;
    bool is_later = reading->memory.read_later != NULL;
    if (is_later ? !is_there(reading, frame)
                 : !runtime_read(&reading->memory, frame.address, &reading->walk.code,
                                 layout->code_size))
        return NULL;
    int32_t first_line = int_in(&reading->walk.code, layout->code_first_line);
    const char *function = read_string(reading, CODE_NAME), *file = read_string(reading, CODE_FILE);
    read_part(reading, CODE_LINES, LARGEST_LINE_TABLE);
    codes->is_out_of_memory |= codes->raw.failed || codes->decoded.failed;
    if (reading->has_failed || (is_later && !is_there(reading, frame)))
        return NULL;

    codes->ranges.count = 0;
    (layout->minor == 10 ? decode_pairs : decode_locations)(
        codes, cursor_over(text_bytes(&codes->raw)), first_line);
    size_t ranges_size = codes->ranges.count * sizeof *codes->ranges.items;
    struct python_code *code =
        codes->is_out_of_memory ? NULL : us_arena_alloc(&codes->arena, sizeof *code + ranges_size);
    codes->is_out_of_memory |= !code;
    if (!code)
        return NULL;
    /* From 3.13, a frame with these names stands between a call of a class and its __init__. */
    bool is_internal = function && function == file && strcmp(function, "__init__") == 0;
    *code = (struct python_code){function, file, is_internal, (uint32_t)MAX(first_line, 0),
                                 codes->ranges.count};
    memcpy(code->ranges, codes->ranges.items, ranges_size);
    return code;
}

const struct python_code *us_python_code(struct python_codes *codes,
                                         const struct runtime_memory *memory,
                                         struct python_entry frame)
{
    uint64_t identity = hash_mix(frame.address) ^ frame.key;
    struct python_code *code = us_map_get(&codes->by_identity, identity);
    if (code || us_python_codes_size(codes) > LARGEST_CACHE)
        return code;
    /* The two ages must not be mixed, as an address may hold something else by now. */
    const struct runtime_memory ages[] = {{memory->read_exact, NULL, memory->context},
                                          {NULL, memory->read_later, memory->context}};
    for (size_t i = 0; !code && i < COUNT_OF(ages); i++)
        code = read_code(&(struct reading){codes, .memory = ages[i]}, frame);
    codes->is_out_of_memory |= code && !us_map_put(&codes->by_identity, identity, code);
    return code;
}

size_t us_python_codes_size(const struct python_codes *codes)
{
    return map_size(&codes->by_identity) + dict_size(&codes->strings) + arena_size(&codes->arena) +
           codes->raw.capacity + codes->decoded.capacity + vec_size(&codes->ranges);
}

void us_python_codes_free(struct python_codes *codes)
{
    us_map_free(&codes->by_identity);
    us_dict_free(&codes->strings);
    us_arena_free(&codes->arena);
    us_text_free(&codes->raw);
    us_text_free(&codes->decoded);
    free(codes->ranges.items);
}
