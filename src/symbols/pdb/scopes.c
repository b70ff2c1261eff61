/* A unit's functions and inline sites. A site's lines are a program of "binary annotations". */
#include <stdlib.h>

#include "base/map.h"
#include "symbols/pdb/unit.h"

enum {
    DEEPEST_SITE = 1024,
};

enum annotation {
    END_OF_ANNOTATIONS,
    SET_CODE_OFFSET,
    SET_CODE_PART,
    ADD_CODE_OFFSET,
    SET_CODE_LENGTH,
    SET_FILE,
    ADD_LINE,
    ADD_CODE_OFFSET_AND_LINE = 11,
    SET_CODE_LENGTH_AND_ADD_OFFSET,
};

struct scope_reader {
    struct decoded_unit *decoded;
    struct span_list spans;
    struct pdb_function function;
    unspool_miss miss;
};

/* The state of a site's program. */
struct site {
    uint32_t scope;
    uint32_t offset; /* In the function. */
    uint32_t file, line;
    bool has_origin;
    bool is_in_range;
    uint32_t range_start;
};

static uint32_t read_operand(struct cursor *annotations)
{
    uint32_t value = cursor_u8(annotations);
    int more = value < 0x80 ? 0 : value < 0xc0 ? 1 : 3;
    for (value &= more ? 0x3f : 0x7f; more; more--)
        value = value << 8 | cursor_u8(annotations);
    return value;
}

/* The sign is in the lowest bit. */
static uint32_t as_signed(uint32_t operand)
{
    return operand & 1 ? -(operand >> 1) : operand >> 1;
}

static void add_row(struct scope_reader *reader, const struct site *site, uint32_t file)
{
    uint64_t rva = (uint64_t)reader->function.rva + site->offset;
    if (!vec_push(&reader->decoded->scope_rows, make_pdb_row(rva, file, site->line)))
        reader->miss = UNSPOOL_MISS_NO_MEMORY;
}

static void begin_line(struct scope_reader *reader, struct site *site, uint32_t distance)
{
    site->offset += distance;
    if (!site->is_in_range)
        site->range_start = site->offset;
    site->is_in_range = true;
    add_row(reader, site, site->has_origin ? site->file : NO_FILE);
}

static void end_range(struct scope_reader *reader, struct site *site, uint32_t length)
{
    uint64_t start = reader->function.rva, end = (uint64_t)site->offset + length;
    struct span span = {start + site->range_start, start + MIN(end, reader->function.size),
                        site->scope};
    if (site->is_in_range && span.start < span.end && !vec_push(&reader->spans.spans, span))
        reader->miss = UNSPOOL_MISS_NO_MEMORY;
    site->is_in_range = false;
}

/* Returns false if no more can be read. */
static bool annotate(struct scope_reader *reader, struct site *site, struct cursor *annotations)
{
    uint32_t annotation = read_operand(annotations), operand = read_operand(annotations);
    switch (annotation) {
    case SET_CODE_OFFSET:
        site->offset = operand;
        break;
    case SET_CODE_PART: /* Only the function's main part is followed. */
        return operand == 0;
    case ADD_CODE_OFFSET:
        begin_line(reader, site, operand);
        break;
    case SET_CODE_LENGTH:
        end_range(reader, site, operand);
        site->offset += operand;
        break;
    case SET_FILE:
        site->file = operand;
        break;
    case ADD_LINE:
        site->line += as_signed(operand);
        break;
    case ADD_CODE_OFFSET_AND_LINE:
        site->line += as_signed(operand >> 4);
        begin_line(reader, site, operand & 15);
        break;
    case SET_CODE_LENGTH_AND_ADD_OFFSET: /* The next offset counts from this range's start. */
        begin_line(reader, site, read_operand(annotations));
        end_range(reader, site, operand);
        break;
    default:
        break;
    }
    return annotation != END_OF_ANNOTATIONS;
}

static void find_origin(const struct decoded_unit *decoded, uint32_t inlinee, struct site *site)
{
    const struct inlinee_origin *origins = decoded->inlinees.items;
    size_t before =
        count_keys_up_to(origins, decoded->inlinees.count, sizeof *origins, inlinee - 1);
    site->has_origin = before < decoded->inlinees.count && origins[before].inlinee == inlinee;
    if (site->has_origin) {
        site->file = origins[before].file;
        site->line = origins[before].line;
    }
}

static bool add_site(struct scope_reader *reader, struct record record, uint32_t parent)
{
    struct decoded_unit *decoded = reader->decoded;
    cursor_skip(&record.body, 8);
    struct pdb_scope scope = {.inlinee = cursor_u32(&record.body),
                              .parent = parent,
                              .depth = decoded->scopes.items[parent].depth + 1,
                              .first_row = (uint32_t)decoded->scope_rows.count};
    cursor_skip(&record.body, record.kind == S_INLINESITE2 ? 4 : 0);
    struct site site = {.scope = (uint32_t)decoded->scopes.count};
    find_origin(decoded, scope.inlinee, &site);
    while (cursor_left(&record.body) && annotate(reader, &site, &record.body))
        continue;
    scope.row_count = (uint32_t)decoded->scope_rows.count - scope.first_row;
    return vec_push(&decoded->scopes, scope);
}

static bool add_function(struct scope_reader *reader)
{
    struct decoded_unit *decoded = reader->decoded;
    const struct pdb_function *function = &reader->function;
    uint32_t outermost = (uint32_t)decoded->scopes.count, scope = outermost;
    struct span span = {function->rva, (uint64_t)function->rva + function->size, scope};
    if (!vec_push(&decoded->scopes,
                  (struct pdb_scope){.stored_name = function->name, .parent = NO_SPAN}) ||
        !vec_push(&reader->spans.spans, span))
        return false;
    struct cursor records = cursor_over(function->inner_records);
    while (cursor_left(&records) && !function->is_part) {
        struct record record = read_record(&records);
        if (record.kind == S_INLINESITE || record.kind == S_INLINESITE2) {
            if (decoded->scopes.items[scope].depth == DEEPEST_SITE)
                cursor_fail(&records);
            else if (!add_site(reader, record, scope))
                return false;
            scope = (uint32_t)decoded->scopes.count - 1;
        } else if (record.kind == S_INLINESITE_END && scope != outermost) {
            scope = decoded->scopes.items[scope].parent;
        }
    }
    if (records.failed && !reader->miss)
        reader->miss = UNSPOOL_MISS_DAMAGED;
    return true;
}

unspool_miss us_read_pdb_scopes(struct pdb *pdb, const struct pdb_unit *unit,
                                struct decoded_unit *decoded)
{
    struct scope_reader reader = {.decoded = decoded};
    struct function_reader functions = us_read_pdb_functions(pdb, unit);
    struct map starts = {0}; /* As with lines, the first of folded functions stands for all. */
    bool has_memory = true;
    while (has_memory && us_next_pdb_function(&functions, &reader.function)) {
        if (!us_map_get(&starts, reader.function.rva))
            has_memory = us_map_put(&starts, reader.function.rva, decoded) && add_function(&reader);
    }
    us_map_free(&starts);
    if (!has_memory)
        reader.spans.spans.count = 0;
    if (!us_span_map_build(&decoded->innermost_scopes, &reader.spans, HIGHEST_VALUE_WINS) ||
        !has_memory)
        return UNSPOOL_MISS_NO_MEMORY;
    bool is_damaged = functions.cursor.failed || functions.records.size < unit->records_size;
    return is_damaged ? UNSPOOL_MISS_DAMAGED : reader.miss;
}
