/* Reading a symbol file's records, and finding those of an address. Nothing here allocates. */
#include "base/sort.h"
#include "base/system.h"
#include "base/words.h"
#include "object/breakpad/breakpad.h"

enum {
    LONGEST_RECORD = 64 << 10, /* A name is cut here. */
    LONGEST_INTEGER = 18,
    MOST_NESTED_RECORDS = 64,
};

struct cursor us_next_line(struct cursor *text)
{
    struct cursor line = cursor_over(cursor_until(text, '\n'));
    cursor_skip_blanks(&line);
    while (line.left && line.at[line.left - 1] <= ' ')
        line.left--;
    return line;
}

bool us_skip_word(struct cursor *line, const char *word)
{
    struct cursor rest = *line;
    cursor_skip_blanks(&rest);
    for (; *word; word++) {
        if (cursor_u8(&rest) != (uint8_t)*word)
            return false;
    }
    if (cursor_left(&rest) && *rest.at > ' ')
        return false;
    *line = rest;
    return true;
}

int64_t us_read_integer(struct cursor *line)
{
    struct cursor digits = cursor_over(cursor_word(line));
    bool is_negative = cursor_left(&digits) && *digits.at == '-';
    cursor_skip(&digits, is_negative);
    bool is_number = cursor_left(&digits) && cursor_left(&digits) <= LONGEST_INTEGER;
    int64_t number = 0;
    while (is_number && cursor_left(&digits)) {
        int digit = cursor_u8(&digits) - '0';
        is_number = digit >= 0 && digit <= 9;
        number = number * 10 + digit;
    }
    if (!is_number)
        cursor_fail(line);
    return is_negative ? -number : number;
}

bool us_parse_record(enum record_kind kind, struct cursor fields, struct record *record)
{
    bool is_symbol = kind == RECORD_FUNCTION || kind == RECORD_PUBLIC;
    if (is_symbol)
        us_skip_word(&fields, "m"); /* Other names share its code. */
    record->start =
        kind <= RECORD_ORIGIN ? (uint64_t)us_read_integer(&fields) : cursor_hex(&fields);
    uint64_t size = kind <= RECORD_ORIGIN || kind == RECORD_PUBLIC ? 0 : cursor_hex(&fields);
    record->end = record->start + size;
    record->parameter_size = is_symbol ? cursor_hex(&fields) : 0;
    cursor_skip_blanks(&fields);
    record->rest = fields;
    return !fields.failed && size <= UINT32_MAX && record->start <= INT64_MAX;
}

struct record us_record_at(struct breakpad_file *file, enum record_kind kind, size_t index)
{
    struct index_entry entry = us_breakpad_index(file)->records[kind].items[index];
    struct cursor text = cursor_over(bytes_surviving(file->text, entry.offset, LONGEST_RECORD));
    struct record record = {.index = index};
    us_parse_record(kind, us_next_line(&text), &record);
    record.following = cursor_at(file->text, cursor_offset(&text, file->text));
    uint64_t size = record.end - record.start;
    record.start = entry.key + file->object->link_base;
    record.end = record.start + size;
    return record;
}

size_t us_count_records_up_to(struct breakpad_file *file, enum record_kind kind, uint64_t address)
{
    const struct breakpad_index *index = us_breakpad_index(file);
    uint64_t base = file->object->link_base;
    return address < base ? 0
                          : count_keys_up_to(index->records[kind].items, index->records[kind].count,
                                             sizeof(struct index_entry), address - base);
}

bool us_find_record(struct breakpad_file *file, enum record_kind kind, uint64_t address,
                    struct record *record)
{
    size_t count = us_count_records_up_to(file, kind, address);
    const struct index_entry *entries = file->index.records[kind].items;
    bool is_found = false;
    for (size_t i = count; i-- && count - i <= MOST_NESTED_RECORDS;) {
        if (is_found && entries[i].key != entries[record->index].key)
            break;
        struct record other = us_record_at(file, kind, i);
        if (address < other.end && (!is_found || other.end <= record->end)) {
            *record = other;
            is_found = true;
        }
    }
    return is_found;
}

static bool find_nearest(struct breakpad_file *file, enum record_kind kind, uint64_t address,
                         struct record *record)
{
    size_t count = us_count_records_up_to(file, kind, address);
    if (count)
        *record = us_record_at(file, kind, count - 1);
    return count != 0;
}

/* glibc gives the end of clone(), where a new thread begins, a rule of its own with no caller. */
static bool is_end_of_clone(struct breakpad_file *file, const struct record *public,
                            const struct record *rules)
{
    return us_bytes_contain(cursor_rest(&public->rest), bytes_of_string("clone")) && rules->index &&
           us_record_at(file, RECORD_CFI, rules->index - 1).start == public->start &&
           !us_bytes_contain(cursor_rest(&rules->rest), bytes_of_string(".ra:"));
}

/* On Windows a function may have several rules. Each follows the last, with no padding between. */
static bool is_later_part(struct breakpad_file *file, const struct record *public,
                          struct record part)
{
    for (int i = 0; i < MOST_NESTED_RECORDS && part.index && part.start > public->start; i++) {
        struct record before = us_record_at(file, RECORD_CFI, part.index - 1);
        if (before.end != part.start)
            return false;
        part = before;
    }
    return part.start == public->start;
}

/* A PUBLIC has no size, and must not name the functions that follow it. */
static bool reaches(struct breakpad_file *file, const struct record *public, uint64_t address)
{
    struct record other;
    uint64_t offset = address - file->object->link_base;
    if ((offset & -(uint64_t)SMALLEST_PAGE) >= file->index.code_end ||
        (find_nearest(file, RECORD_FUNCTION, address, &other) && other.end > public->start))
        return false;
    if (!find_nearest(file, RECORD_CFI, address, &other) || other.start < public->start)
        return true;
    return address < other.end &&
           (other.start == public->start || is_end_of_clone(file, public, &other) ||
            (file->format == DUMPED_PE && is_later_part(file, public, other)));
}

bool us_find_symbol_record(struct breakpad_file *file, uint64_t address, struct record *record)
{
    return us_find_record(file, RECORD_FUNCTION, address, record) ||
           (find_nearest(file, RECORD_PUBLIC, address, record) && reaches(file, record, address));
}

bool us_is_placeholder(struct bytes name)
{
    if (!name.size || name.data[0] != '<' || name.data[name.size - 1] != '>')
        return false;
    return bytes_begin_with(name, "<name omitted>") || bytes_begin_with(name, "<unknown>") ||
           bytes_begin_with(name, "<unknown in ") ||
           us_bytes_contain(name, bytes_of_string(" ELF section in "));
}

bool us_breakpad_may_return_to(struct breakpad_file *file, uint64_t address)
{
    struct record record;
    if (us_find_record(file, RECORD_FUNCTION, address - 1, &record))
        return true;
    /* The other records may take in the padding before a function, whose address is common. */
    if (us_find_symbol_record(file, address, &record) && record.start == address)
        return file->format == DUMPED_ELF && us_find_record(file, RECORD_CFI, address - 1, &record);
    for (enum record_kind kind = RECORD_CFI; kind < RECORD_KIND_COUNT; kind++) {
        if (us_find_record(file, kind, address - 1, &record))
            return true;
    }
    return us_find_symbol_record(file, address - 1, &record);
}
