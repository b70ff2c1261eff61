/* A unit's subsections: its lines, its files, and where the functions that it inlines begin. */
#include "base/map.h"
#include "symbols/pdb/unit.h"

enum {
    DEBUG_S_LINES = 0xf2,
    DEBUG_S_FILECHKSMS = 0xf4,
    DEBUG_S_INLINEELINES = 0xf6,
    DEBUG_S_CROSSSCOPEIMPORTS = 0xf7,
    LINES_HAVE_COLUMNS = 1,
    INLINEES_HAVE_EXTRA_FILES = 1,
    BLOCK_HEADER_SIZE = 12,
    LINE_MASK = 0xffffff,
    /* Marks for a debugger, on code that has no line. */
    ALWAYS_STEP_INTO = 0xfeefee,
    NEVER_STEP_INTO = 0xf00f00,
};

/* The rows of one file, within a range of code. */
static bool read_block(struct cursor *lines, struct span code, bool has_columns,
                       struct decoded_unit *decoded)
{
    uint32_t file = cursor_u32(lines), count = cursor_u32(lines);
    struct cursor block = cursor_take(lines, (uint64_t)cursor_u32(lines) - BLOCK_HEADER_SIZE);
    struct cursor entries = cursor_take(&block, 8 * (uint64_t)count);
    if (block.failed)
        cursor_fail(lines);
    while (cursor_left(&entries)) {
        uint64_t rva = code.start + cursor_u32(&entries);
        uint32_t line = cursor_u32(&entries) & LINE_MASK;
        struct pdb_row row =
            make_pdb_row(rva, file, line == ALWAYS_STEP_INTO || line == NEVER_STEP_INTO ? 0 : line);
        row.column = has_columns ? (uint16_t)cursor_u32(&block) : 0;
        row.begins_function = rva == code.start;
        if (rva < code.end && !vec_push(&decoded->rows, row))
            return false;
    }
    return true;
}

/* Of functions that the linker has folded into one, the first stands for all. */
static bool read_lines(const struct pdb *pdb, struct cursor *lines, struct map *starts,
                       struct decoded_unit *decoded)
{
    uint32_t offset = cursor_u32(lines);
    struct span code = {.start = us_pdb_code_rva(pdb, cursor_u16(lines), offset)};
    bool has_columns = cursor_u16(lines) & LINES_HAVE_COLUMNS;
    code.end = code.start + cursor_u32(lines);
    if (!code.start || code.start == code.end || us_map_get(starts, code.start))
        return true;
    bool has_memory = us_map_put(starts, code.start, decoded);
    while (has_memory && cursor_left(lines))
        has_memory = read_block(lines, code, has_columns, decoded);
    return has_memory && vec_push(&decoded->rows, make_pdb_row(code.end, NO_FILE, 0));
}

static bool read_inlinees(struct cursor *entries, struct decoded_unit *decoded)
{
    bool has_extra_files = cursor_u32(entries) == INLINEES_HAVE_EXTRA_FILES;
    while (cursor_left(entries)) {
        struct inlinee_origin origin = {.inlinee = cursor_u32(entries)};
        origin.file = cursor_u32(entries);
        origin.line = cursor_u32(entries);
        if (has_extra_files)
            cursor_array(entries, cursor_u32(entries), 4);
        if (!vec_push(&decoded->inlinees, origin))
            return false;
    }
    return true;
}

unspool_miss us_read_pdb_lines(struct pdb *pdb, const struct pdb_unit *unit,
                               struct decoded_unit *decoded)
{
    struct cursor cursor = cursor_over(us_pdb_subsections(pdb, unit));
    bool has_memory = true, is_damaged = cursor_left(&cursor) < unit->subsections_size;
    struct map starts = {0};
    while (has_memory && cursor_left(&cursor)) {
        struct subsection next = read_subsection(&cursor);
        if (next.kind == DEBUG_S_FILECHKSMS)
            decoded->checksums = cursor_rest(&next.body);
        else if (next.kind == DEBUG_S_CROSSSCOPEIMPORTS)
            decoded->imports = cursor_rest(&next.body);
        else if (next.kind == DEBUG_S_LINES)
            has_memory = read_lines(pdb, &next.body, &starts, decoded);
        else if (next.kind == DEBUG_S_INLINEELINES)
            has_memory = read_inlinees(&next.body, decoded);
        is_damaged |= next.body.failed;
    }
    us_map_free(&starts);
    if (has_memory &&
        us_sort_by_key(decoded->rows.items, decoded->rows.count, sizeof(struct pdb_row)) &&
        us_sort_by_key(decoded->inlinees.items, decoded->inlinees.count,
                       sizeof(struct inlinee_origin)))
        return is_damaged ? UNSPOOL_MISS_DAMAGED : UNSPOOL_MISS_NONE;
    decoded->rows.count = decoded->inlinees.count = 0;
    return UNSPOOL_MISS_NO_MEMORY;
}
