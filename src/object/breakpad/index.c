/* One pass over a symbol file, in parts that threads share, to note where its records lie. */
#include <stdlib.h>

#include "base/file.h"
#include "base/jobs.h"
#include "base/sort.h"
#include "base/system.h"
#include "base/words.h"
#include "object/breakpad/breakpad.h"

enum {
    PART_SIZE = 4 << 20,
};

/* What is found in the lines that begin in one part. */
struct part {
    struct breakpad_index index;
    size_t line_count, bad_count;
    size_t first_bad_line; /* Counted from 1, within the part. */
    bool meets_other_module, lacks_memory;
};

struct indexing {
    const struct breakpad_file *file;
    struct part *parts;
    size_t part_count;
    atomic_size_t parts_taken;
};

static void note_bad_line(struct part *part)
{
    if (!part->bad_count++)
        part->first_bad_line = part->line_count;
}

/* Gives RECORD_KIND_COUNT for a record that is not indexed, or is of a kind that we do not know. */
static enum record_kind read_keywords(struct cursor *line)
{
    if (us_skip_word(line, "STACK")) {
        if (us_skip_word(line, "CFI"))
            return us_skip_word(line, "INIT") ? RECORD_CFI : RECORD_KIND_COUNT;
        if (!us_skip_word(line, "WIN"))
            return RECORD_KIND_COUNT;
        return us_skip_word(line, "4")   ? RECORD_FRAME_DATA
               : us_skip_word(line, "0") ? RECORD_FPO
                                         : RECORD_KIND_COUNT;
    }
    return us_skip_word(line, "FUNC")            ? RECORD_FUNCTION
           : us_skip_word(line, "INLINE_ORIGIN") ? RECORD_ORIGIN
           : us_skip_word(line, "PUBLIC")        ? RECORD_PUBLIC
           : us_skip_word(line, "FILE")          ? RECORD_FILE
                                                 : RECORD_KIND_COUNT;
}

static void note_code(struct breakpad_index *index, enum record_kind kind,
                      const struct record *record)
{
    index->code_start = MIN(index->code_start, record->start);
    /* In a program with fixed addresses, dump_syms puts the marks of sections too high. */
    if (kind == RECORD_PUBLIC && us_is_placeholder(cursor_rest(&record->rest)))
        index->marks_sections = true;
    else
        index->code_end = MAX(index->code_end, MAX(record->end, record->start + 1));
}

static void index_line(const struct breakpad_file *file, struct part *part, struct cursor line)
{
    if (!cursor_left(&line))
        return;
    uint8_t first = *line.at;
    if (us_skip_word(&line, "MODULE")) {
        part->meets_other_module = true;
        return;
    }
    enum record_kind kind = read_keywords(&line);
    struct record record;
    if (kind == RECORD_KIND_COUNT) {
        if (!(first >= '0' && first <= '9') && !(first >= 'A' && first <= 'Z') &&
            !(first >= 'a' && first <= 'f'))
            note_bad_line(part);
    } else if (!us_parse_record(kind, line, &record)) {
        note_bad_line(part);
    } else if (kind <= RECORD_ORIGIN || kind == RECORD_PUBLIC || record.start < record.end) {
        if (kind == RECORD_PUBLIC && file->object->arch == UNSPOOL_ARCH_ARM)
            record.start &= ~UINT64_C(1); /* The mark of Thumb code. */
        struct index_entry entry = {record.start, cursor_offset(&line, file->text)};
        part->lacks_memory |= !vec_push(&part->index.records[kind], entry);
        if (kind > RECORD_ORIGIN)
            note_code(&part->index, kind, &record);
    }
}

/* Most lines are line records, INLINE records, or changes to a rule. Their first bytes tell. */
static bool belongs_to_record_above(struct bytes line)
{
    struct cursor after_keywords = cursor_at(line, strlen("STACK CFI "));
    uint8_t first = line.size ? line.data[0] : 0;
    if (bytes_begin_with(line, "STACK CFI "))
        first = cursor_u8(&after_keywords);
    return (first >= '0' && first <= '9') || (first >= 'a' && first <= 'f') ||
           bytes_begin_with(line, "INLINE ");
}

static void index_part(const struct breakpad_file *file, size_t number, struct part *part)
{
    size_t start = number * PART_SIZE, end = MIN(start + PART_SIZE, file->text.size);
    size_t first = file->body_offset;
    if (number) {
        struct cursor cut_line = cursor_over(bytes_slice(file->text, start - 1, end - start + 1));
        cursor_until(&cut_line, '\n');
        first = cursor_offset(&cut_line, file->text);
    }
    part->index.code_start = UINT64_MAX;
    for (struct cursor text = cursor_at(file->text, first);
         cursor_left(&text) > file->text.size - end && !part->meets_other_module;) {
        struct cursor line = cursor_over(cursor_until(&text, '\n'));
        part->line_count++;
        if (!belongs_to_record_above(cursor_rest(&line)))
            index_line(file, part, us_next_line(&line));
    }
    /* Few of these pages are read again, and the system's cache keeps them. */
    struct bytes mapped = file->object->mapped_file;
    if (file->text.data == mapped.data && !us_file_heap_size(mapped))
        us_release_pages(bytes_slice(mapped, start, end - start));
}

static void index_parts(void *context, size_t job)
{
    (void)job;
    struct indexing *indexing = context;
    for (size_t number;
         (number = atomic_fetch_add(&indexing->parts_taken, 1)) < indexing->part_count;) {
        struct part part = {0}; /* Apart from its neighbours, which other threads write. */
        index_part(indexing->file, number, &part);
        indexing->parts[number] = part;
    }
}

static bool join_records(struct breakpad_index *index, enum record_kind kind,
                         const struct part *parts, size_t count)
{
    size_t total = 0;
    for (size_t i = 0; i < count; i++)
        total += parts[i].index.records[kind].count;
    struct index_entry *entries = malloc(MAX(total, 1) * sizeof *entries), *next = entries;
    index->records[kind].items = entries;
    for (size_t i = 0; entries && i < count; i++) {
        size_t size = parts[i].index.records[kind].count;
        if (size)
            memcpy(next, parts[i].index.records[kind].items, size * sizeof *entries);
        next += size;
    }
    if (!entries || !us_sort_by_key(entries, total, sizeof *entries))
        return false;
    index->records[kind].count = index->records[kind].capacity = total;
    return true;
}

/* Half an index would give an address to the wrong record, so it is all or nothing. */
static bool join_parts(struct breakpad_file *file, const struct part *parts, size_t count)
{
    struct breakpad_index index = {.code_start = UINT64_MAX};
    bool is_whole = true;
    for (size_t i = 0; i < count; i++) {
        is_whole &= !parts[i].lacks_memory;
        index.code_start = MIN(index.code_start, parts[i].index.code_start);
        index.code_end = MAX(index.code_end, parts[i].index.code_end);
        index.marks_sections |= parts[i].index.marks_sections;
    }
    for (enum record_kind kind = 0; is_whole && kind < RECORD_KIND_COUNT; kind++)
        is_whole = join_records(&index, kind, parts, count);
    for (size_t kind = 0; kind < RECORD_KIND_COUNT; kind++) {
        if (is_whole)
            heap_count_add(&file->index_size, vec_size(&index.records[kind]));
        else
            free(index.records[kind].items);
    }
    if (is_whole)
        file->index = index;
    return is_whole;
}

static void warn_of_faults(const struct breakpad_file *file, const struct part *parts, size_t count)
{
    const struct object *object = file->object;
    size_t bad_count = 0, first_bad_line = 0, line_count = 0;
    for (size_t i = 0; i < file->body_offset; i++)
        line_count += file->text.data[i] == '\n';
    for (size_t i = 0; i < count; i++) {
        if (!bad_count)
            first_bad_line = line_count + parts[i].first_bad_line;
        bad_count += parts[i].bad_count;
        line_count += parts[i].line_count;
    }
    if (bad_count)
        us_warn(&object->warner, "%s: skipped %zu bad record%s, from line %zu on", object->path,
                bad_count, bad_count == 1 ? "" : "s", first_bad_line);
    if (parts[count - 1].meets_other_module)
        us_warn(&object->warner, "%s: another MODULE begins at line %zu, and is not read",
                object->path, line_count);
}

static bool build_index(struct breakpad_file *file)
{
    struct indexing indexing = {file, .part_count = (file->text.size - 1) / PART_SIZE + 1};
    struct part *parts = indexing.parts = calloc(indexing.part_count, sizeof *parts);
    if (!parts)
        return false;
    us_run_jobs(MIN(us_count_jobs(0), indexing.part_count), index_parts, &indexing);
    size_t own_count = 1;
    while (own_count < indexing.part_count && !parts[own_count - 1].meets_other_module)
        own_count++;
    warn_of_faults(file, parts, own_count);
    bool is_built = join_parts(file, parts, own_count);
    for (size_t i = 0; i < indexing.part_count; i++) {
        for (size_t kind = 0; kind < RECORD_KIND_COUNT; kind++)
            free(parts[i].index.records[kind].items);
    }
    free(parts);
    return is_built;
}

const struct breakpad_index *us_breakpad_index(struct breakpad_file *file)
{
    if (once_begin(&file->indexed)) {
        if (!build_index(file))
            us_object_lacks_memory(file->object, "its index");
        us_once_end(&file->indexed);
    }
    return &file->index;
}
