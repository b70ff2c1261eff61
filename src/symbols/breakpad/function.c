#include "symbols/breakpad/function.h"

#include <unspool/symbolize.h>

#include "base/sort.h"
#include "base/words.h"

struct reader {
    const struct record *function;
    uint64_t link_base;
    struct function_ranges *result;
    bool lacks_memory;
};

static int32_t read_int32(struct cursor *line)
{
    int64_t number = us_read_integer(line);
    if (number < -1 || number > INT32_MAX)
        cursor_fail(line);
    return (int32_t)number;
}

/* The FUNC decides what is its own, so a range is cut to fit it. */
static void add_range(struct reader *reader, uint64_t level, uint64_t address, uint64_t size,
                      struct code_range range)
{
    const struct record *function = reader->function;
    address += reader->link_base;
    uint64_t start = MAX(address, function->start), end = MIN(address + size, function->end);
    range.key = level << 32 | (start - function->start);
    range.size = (uint32_t)(end - start);
    if (start < end && level < UNSPOOL_MAX_SOURCE_FRAMES)
        reader->lacks_memory |= !vec_push(&reader->result->ranges, range);
}

static bool read_line_record(struct reader *reader, struct cursor fields)
{
    uint64_t address = cursor_hex(&fields), size = cursor_hex(&fields);
    struct code_range range = {.line = (uint32_t)us_read_integer(&fields)};
    range.file = read_int32(&fields);
    if (!fields.failed)
        add_range(reader, 0, address, size, range);
    return !fields.failed;
}

/* The depth, the call's line, in the newer layout its file, the origin, and then pairs. */
static bool read_inline_record(struct reader *reader, struct cursor fields)
{
    bool has_file = true;
    for (struct cursor words = fields; cursor_word(&words).size;)
        has_file = !has_file;
    int32_t depth = read_int32(&fields);
    struct code_range range = {.line = (uint32_t)us_read_integer(&fields)};
    range.file = has_file ? read_int32(&fields) : FILE_OF_CALLER;
    range.origin = read_int32(&fields);
    while (depth >= 0 && cursor_left(&fields)) {
        uint64_t address = cursor_hex(&fields), size = cursor_hex(&fields);
        if (!fields.failed)
            add_range(reader, (uint64_t)depth + 1, address, size, range);
    }
    return depth >= 0 && !fields.failed;
}

static bool ends_function(struct cursor line)
{
    return us_skip_word(&line, "FUNC") || us_skip_word(&line, "PUBLIC") ||
           us_skip_word(&line, "STACK") || us_skip_word(&line, "MODULE");
}

static bool begins_with_number(struct cursor line)
{
    cursor_hex(&line);
    return !line.failed;
}

bool us_read_function(const struct breakpad_file *file, const struct record *function,
                      struct function_ranges *result)
{
    struct reader reader = {function, file->object->link_base, result, false};
    *result = (struct function_ranges){0};
    for (struct cursor text = function->following; cursor_left(&text) && !reader.lacks_memory;) {
        struct cursor line = us_next_line(&text);
        if (us_skip_word(&line, "INLINE"))
            result->bad_count += !read_inline_record(&reader, line);
        else if (begins_with_number(line))
            result->bad_count += !read_line_record(&reader, line);
        else if (ends_function(line))
            break;
    }
    return !reader.lacks_memory &&
           us_sort_by_key(result->ranges.items, result->ranges.count, sizeof(struct code_range));
}

const struct code_range *us_range_at(const struct function_ranges *function, uint32_t level,
                                     uint32_t offset)
{
    const struct code_range *ranges = function->ranges.items;
    uint64_t key = (uint64_t)level << 32 | offset;
    size_t count = count_keys_up_to(ranges, function->ranges.count, sizeof *ranges, key);
    return count && key - ranges[count - 1].key < ranges[count - 1].size ? &ranges[count - 1]
                                                                         : NULL;
}
