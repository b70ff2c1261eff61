/* A source map's "mappings", which are numbers in base 64, and maps that are a URL's own data. */
#include "symbols/wasm/source_map/source_map.h"

enum {
    NO_DIGIT = 64,
    CONTINUES = 32,
    LONGEST_NUMBER = 35, /* In bits. */
};

enum field {
    FIELD_OFFSET,
    FIELD_SOURCE,
    FIELD_LINE,
    FIELD_COLUMN,
    FIELD_NAME,
    FIELD_COUNT,
};

static unsigned value_of_digit(uint8_t digit)
{
    return digit >= 'A' && digit <= 'Z'   ? digit - (unsigned)'A'
           : digit >= 'a' && digit <= 'z' ? digit - (unsigned)'a' + 26
           : digit >= '0' && digit <= '9' ? digit - (unsigned)'0' + 52
           : digit == '+'                 ? 62
           : digit == '/'                 ? 63
                                          : NO_DIGIT;
}

void us_decode_base64(struct bytes digits, struct text *out)
{
    struct cursor cursor = cursor_over(digits);
    for (unsigned value, bits = 0, count = 0;
         (value = value_of_digit(cursor_u8(&cursor))) != NO_DIGIT;) {
        bits = (bits & 0xff) << 6 | value;
        count += 6;
        if (count >= 8) {
            count -= 8;
            text_add_char(out, (char)(bits >> count));
        }
    }
}

/* The lowest digit comes first, and the lowest bit is the sign. */
static int64_t cursor_vlq(struct cursor *cursor)
{
    uint64_t number = 0;
    for (unsigned shift = 0, value = CONTINUES; value & CONTINUES; shift += 5) {
        value = value_of_digit(cursor_u8(cursor));
        if (value == NO_DIGIT || shift == LONGEST_NUMBER) {
            cursor_fail(cursor);
            return 0;
        }
        number |= (uint64_t)(value % CONTINUES) << shift;
    }
    return number & 1 ? -(int64_t)(number >> 1) : (int64_t)(number >> 1);
}

/* Each field counts from its value in the last segment that had it. */
static bool decode_segment(struct cursor digits, const struct source_map *map,
                           int64_t fields[FIELD_COUNT], struct map_segment *segment)
{
    size_t count = 0;
    for (; count < FIELD_COUNT && cursor_left(&digits); count++)
        fields[count] += cursor_vlq(&digits);
    *segment = (struct map_segment){.offset = (uint64_t)fields[FIELD_OFFSET]};
    if (digits.failed || cursor_left(&digits) || fields[FIELD_OFFSET] < 0)
        return false;
    if (count <= FIELD_COLUMN)
        return count == 1;
    /* Emscripten passes on DWARF's line and column 0, which stand for none, as -1. */
    if (fields[FIELD_LINE] >= 0 && fields[FIELD_LINE] < UINT32_MAX)
        segment->line = (uint32_t)fields[FIELD_LINE] + 1;
    if (fields[FIELD_COLUMN] >= 0 && fields[FIELD_COLUMN] < UINT32_MAX)
        segment->column = (uint32_t)fields[FIELD_COLUMN] + 1;
    segment->source = (uint32_t)fields[FIELD_SOURCE];
    return (uint64_t)fields[FIELD_SOURCE] < map->sources.count;
}

bool us_decode_segments(struct bytes mappings, struct source_map *map, unspool_error *error)
{
    struct cursor lines = cursor_over(mappings), line = cursor_over(cursor_until(&lines, ';'));
    while (cursor_left(&lines)) {
        if (cursor_u8(&lines) != ';')
            return us_fail(error, UNSPOOL_ERROR_FORMAT,
                           "it maps lines of text, as for JavaScript, and not a wasm module");
    }
    int64_t fields[FIELD_COUNT] = {0};
    while (cursor_left(&line)) {
        struct cursor digits = cursor_over(cursor_until(&line, ','));
        struct map_segment segment;
        if (!cursor_left(&digits))
            continue;
        if (!decode_segment(digits, map, fields, &segment))
            return us_fail(error, UNSPOOL_ERROR_FORMAT, "segment %zu of its mappings is damaged",
                           map->segments.count + 1);
        if (!vec_push(&map->segments, segment))
            return us_fail_memory(error);
    }
    vec_shrink(&map->segments);
    return us_sort_by_key(map->segments.items, map->segments.count, sizeof *map->segments.items) ||
           us_fail_memory(error);
}
