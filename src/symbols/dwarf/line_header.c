/* A line table's parameters and file names (DWARF 5, section 6.2.4). */
#include <stdlib.h>

#include "base/text.h"
#include "symbols/dwarf/dwarf.h"

enum {
    DW_LNCT_path = 1,
    DW_LNCT_directory_index = 2,
};

struct source_file {
    const char *name;
    uint64_t directory;
    _Atomic(char *) path; /* Joined on first use. */
};

static bool add_item(struct line_header *header, bool is_file, const char *name, uint64_t directory)
{
    return is_file ? vec_push(&header->files, (struct source_file){name, directory, NULL})
                   : vec_push(&header->directories, name);
}

/* Both lists count from 1. Directory 0 is the unit's. These return false if memory ran out. */
static bool read_old_list(const struct unit *unit, struct cursor *cursor, bool is_file,
                          struct line_header *header)
{
    bool has_memory = add_item(header, is_file, is_file ? NULL : unit->directory, 0);
    for (const char *name; has_memory && *(name = cursor_string(cursor));) {
        has_memory = add_item(header, is_file, name, is_file ? cursor_uleb(cursor) : 0);
        for (int unused = is_file ? 2 : 0; unused; unused--)
            cursor_uleb(cursor);
    }
    return has_memory;
}

static bool read_list(const struct unit *unit, struct cursor *cursor, bool is_file,
                      struct line_header *header)
{
    struct {
        uint64_t content;
        struct form form;
    } columns[UINT8_MAX];
    uint8_t column_count = cursor_u8(cursor);
    for (size_t i = 0; i < column_count; i++) {
        columns[i].content = cursor_uleb(cursor);
        columns[i].form = us_form(cursor_uleb(cursor), header->encoding);
    }
    uint64_t count = cursor_uleb(cursor);
    if (count > cursor_left(cursor))
        cursor_fail(cursor);
    for (; count && !cursor->failed; count--) {
        const char *name = NULL;
        uint64_t directory = 0;
        for (size_t i = 0; i < column_count; i++) {
            struct value value = cursor_value(cursor, columns[i].form, header->encoding);
            if (columns[i].content == DW_LNCT_path)
                name = us_unit_string(unit, value);
            else if (columns[i].content == DW_LNCT_directory_index)
                directory = value.number;
        }
        if (!add_item(header, is_file, name, directory))
            return false;
    }
    return true;
}

static bool read_header(struct unit *unit, struct line_header *header)
{
    struct encoding *encoding = &header->encoding;
    struct cursor section =
        cursor_at(us_dwarf_section(unit->file, SECTION_LINE), unit->line_table_offset);
    struct cursor table = cursor_dwarf_unit(&section, &encoding->offset_size);
    uint16_t version = cursor_u16(&table);
    encoding->version = (uint8_t)version;
    encoding->address_size =
        version >= 5 ? (uint8_t)cursor_u16(&table) : unit->encoding.address_size;
    struct cursor cursor = cursor_take(&table, cursor_uint(&table, encoding->offset_size));
    header->program = cursor_rest(&table);

    header->instruction_size = cursor_u8(&cursor);
    cursor_skip(&cursor,
                version >= 4 ? 2 : 1); /* Bundles of operations, and what is a statement. */
    header->line_base = (int8_t)cursor_u8(&cursor);
    header->line_range = cursor_u8(&cursor);
    header->opcode_base = cursor_u8(&cursor);
    header->operand_counts = cursor_bytes(&cursor, (uint64_t)header->opcode_base - 1);
    if (version < 2 || version > 5 || !header->line_range || encoding->address_size > 8)
        cursor_fail(&cursor);
    for (int is_file = 0; is_file <= 1; is_file++) {
        if (!(version >= 5 ? read_list : read_old_list)(unit, &cursor, is_file, header))
            return us_unit_lacks_memory(unit);
    }
    if (cursor.failed)
        return us_unit_damaged(unit, "lines");
    count_unit_heap(unit,
                    sizeof *header + vec_size(&header->directories) + vec_size(&header->files));
    return true;
}

const struct line_header *us_line_header(struct unit *unit)
{
    struct line_table *table = &unit->lines;
    if (once_begin(&table->header_read)) {
        struct line_header *header = unit->has_line_table ? calloc(1, sizeof *header) : NULL;
        if (header && read_header(unit, header))
            table->header = header;
        else if (header)
            us_line_header_free(header);
        else if (unit->has_line_table)
            us_unit_lacks_memory(unit);
        us_once_end(&table->header_read);
    }
    return table->header;
}

/* Windows paths too: a drive letter, or a backslash. */
static bool is_absolute(const char *path)
{
    return path[0] == '/' || path[0] == '\\' || (path[0] && path[1] == ':');
}

static void add_part(struct text *path, const char *part)
{
    if (!part || !*part)
        return;
    if (is_absolute(part))
        path->size = 0;
    else if (path->size && path->data[path->size - 1] != '/')
        text_add_char(path, '/');
    text_add_string(path, part);
}

/* Directory 0 is where the compiler ran. The others may count from there. */
static char *join_path(const struct unit *unit, const struct line_header *header,
                       const struct source_file *file)
{
    const char *const *directories = header->directories.items;
    struct text path = {0};
    add_part(&path, unit->directory             ? unit->directory
                    : header->directories.count ? directories[0]
                                                : NULL);
    if (file->directory < header->directories.count &&
        (file->directory || (directories[0] && is_absolute(directories[0]))))
        add_part(&path, directories[file->directory]);
    add_part(&path, file->name);
    char *joined = path.failed ? NULL : strdup(us_text_string(&path));
    us_text_free(&path);
    return joined;
}

const char *us_source_path(struct unit *unit, uint64_t index)
{
    const struct line_header *header = us_line_header(unit);
    if (!header || index >= header->files.count || !header->files.items[index].name)
        return NULL;
    struct source_file *file = &header->files.items[index];
    char *path = atomic_load_explicit(&file->path, memory_order_acquire);
    if (LIKELY(path))
        return path;
    char *joined = join_path(unit, header, file);
    if (!joined)
        us_unit_lacks_memory(unit);
    if (atomic_compare_exchange_strong(&file->path, &path, joined)) {
        count_unit_heap(unit, joined ? strlen(joined) + 1 : 0);
        return joined;
    }
    free(joined);
    return path;
}

void us_line_header_free(struct line_header *header)
{
    if (!header)
        return;
    for (size_t i = 0; i < header->files.count; i++)
        free(header->files.items[i].path);
    free(header->files.items);
    free(header->directories.items);
    free(header);
}
