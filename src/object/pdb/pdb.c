#include "object/pdb/pdb.h"

#include <stdlib.h>

#include "object/pe/pe.h"

enum {
    NO_STREAM = UINT16_MAX,
    GUID_SIZE = 16,
    DBI_HEADER_SIZE = 64,
    CONTRIBUTION_SIZE = 28,
    /* Places in the list of further streams. */
    EXTRA_FPO = 0,
    EXTRA_ADDRESS_MAP = 3,
    EXTRA_SECTIONS = 5,
    EXTRA_FRAME_DATA = 9,
    EXTRA_COUNT = 10,
};

#define DBI_SIGNATURE UINT32_MAX
#define LONG_CONTRIBUTIONS (0xeffe0000 + 20140516)

/* Goes through a hash table from the offsets of names to streams. */
static uint16_t find_named_stream(struct cursor info, const char *wanted)
{
    struct bytes names = cursor_bytes(&info, cursor_u32(&info));
    uint32_t count = cursor_u32(&info);
    cursor_skip(&info, 4);
    for (int bitmap = 0; bitmap < 2; bitmap++)
        cursor_array(&info, cursor_u32(&info), 4);
    while (count-- && cursor_left(&info)) {
        struct bytes name = bytes_slice(names, cursor_u32(&info), strlen(wanted) + 1);
        uint32_t stream = cursor_u32(&info);
        if (bytes_equal(name, (struct bytes){(const uint8_t *)wanted, strlen(wanted) + 1}))
            return (uint16_t)MIN(stream, NO_STREAM);
    }
    return NO_STREAM;
}

struct dbi_header {
    uint32_t age;
    uint16_t machine, extras[EXTRA_COUNT];
};

static bool read_dbi_header(struct pdb *pdb, struct dbi_header *header)
{
    struct text scratch = {0};
    struct cursor cursor =
        cursor_over(us_msf_part(&pdb->msf, PDB_DBI_STREAM, 0, DBI_HEADER_SIZE, &scratch));
    uint32_t signature = cursor_u32(&cursor);
    cursor_skip(&cursor, 4);
    header->age = cursor_u32(&cursor);
    cursor_skip(&cursor, 8);
    pdb->symbol_stream = cursor_u16(&cursor);
    cursor_skip(&cursor, 2);
    pdb->unit_list_size = cursor_u32(&cursor);
    pdb->contributions_size = cursor_u32(&cursor);
    uint64_t extras_offset =
        (uint64_t)DBI_HEADER_SIZE + pdb->unit_list_size + pdb->contributions_size;
    for (int part = 0; part < 3; part++)
        extras_offset += cursor_u32(&cursor);
    cursor_skip(&cursor, 4);
    uint32_t extras_size = cursor_u32(&cursor);
    extras_offset += cursor_u32(&cursor);
    cursor_skip(&cursor, 2);
    header->machine = cursor_u16(&cursor);

    struct cursor extras =
        cursor_over(us_msf_part(&pdb->msf, PDB_DBI_STREAM, extras_offset, extras_size, &scratch));
    for (size_t i = 0; i < EXTRA_COUNT; i++)
        header->extras[i] = cursor_left(&extras) >= 2 ? cursor_u16(&extras) : NO_STREAM;
    us_text_free(&scratch);
    return !cursor.failed && signature == DBI_SIGNATURE;
}

/* Tools that add to a PDB raise the age beside the GUID, so the linker's is the one in the DBI. */
static bool set_build_id(struct object *object, struct cursor *info, uint32_t linker_age)
{
    cursor_skip(info, 8);
    uint32_t age = cursor_u32(info);
    uint8_t id[GUID_SIZE + sizeof age];
    cursor_copy(info, id, GUID_SIZE);
    memcpy(id + GUID_SIZE, linker_age ? &linker_age : &age, sizeof age);
    object->build_id = (struct bytes){us_arena_copy(&object->arena, id, sizeof id), sizeof id};
    return object->build_id.data != NULL;
}

static bool parse(struct object *object, unspool_error *error)
{
    struct pdb *pdb = object->pdb = calloc(1, sizeof *pdb);
    if (!pdb)
        return us_fail_memory(error);
    pdb->object = object;
    struct dbi_header dbi;
    const char *fault = us_msf_open(&pdb->msf, object->image);
    if (!fault && !read_dbi_header(pdb, &dbi))
        fault = "its DBI stream is missing or damaged";
    if (!fault && us_msf_stream(&pdb->msf, dbi.extras[EXTRA_ADDRESS_MAP]).size)
        fault = "its program was reordered after linking (OMAP), which is not supported";
    if (fault)
        return us_fail_to_parse(error, object->path, fault);
    if (pdb->msf.is_cut_short)
        us_warn(&object->warner, "%s: its streams are cut short or damaged", object->path);

    struct cursor info = cursor_over(us_msf_stream(&pdb->msf, PDB_INFO_STREAM));
    if (!set_build_id(object, &info, dbi.age) ||
        !us_pe_add_bare_sections(object, dbi.machine,
                                 us_msf_stream(&pdb->msf, dbi.extras[EXTRA_SECTIONS])))
        return us_fail_memory(error);
    pdb->string_stream = find_named_stream(info, "/names");
    pdb->fpo_stream = dbi.extras[EXTRA_FPO];
    pdb->frame_data_stream = dbi.extras[EXTRA_FRAME_DATA];
    return true;
}

static void release(struct object *object)
{
    struct pdb *pdb = object->pdb;
    if (!pdb)
        return;
    free(pdb->units.list.items);
    free(pdb->units.by_rva.edges);
    us_msf_close(&pdb->msf);
    free(pdb);
}

static size_t heap_size(const struct object *object)
{
    const struct pdb *pdb = object->pdb;
    size_t size = sizeof *pdb + heap_count_get(&pdb->msf.heap_size);
    if (once_is_done(&pdb->units_listed))
        size += vec_size(&pdb->units.list) + span_map_size(&pdb->units.by_rva);
    return size;
}

const struct object_format us_pdb_format = {
    .recognises = us_is_msf,
    .parse = parse,
    .list_symbols = us_pdb_list_symbols,
    .release = release,
    .heap_size = heap_size,
};

struct pdb *us_module_pdb(unspool_module *module)
{
    const struct object *file = module->binary;
    if (file->format == &us_pe_format)
        file = us_module_debug_file(module);
    return file ? file->pdb : NULL;
}

static bool list_units(struct pdb_units *units, struct bytes list)
{
    /* A stream serves one unit, or a small file could ask for unbounded work. */
    uint8_t *is_taken = calloc(NO_STREAM + 1, 1);
    bool has_memory = is_taken;
    for (struct cursor cursor = cursor_over(list);
         has_memory && cursor_left(&cursor) && units->list.count <= UINT16_MAX;) {
        cursor_skip(&cursor, 4 + CONTRIBUTION_SIZE + 2);
        uint16_t stream = cursor_u16(&cursor);
        struct pdb_unit unit = {.stream = is_taken[stream] ? NO_STREAM : stream};
        is_taken[stream] = true;
        unit.records_size = cursor_u32(&cursor);
        unit.old_lines_size = cursor_u32(&cursor);
        unit.subsections_size = cursor_u32(&cursor);
        cursor_skip(&cursor, 16);
        unit.name = cursor_string(&cursor);
        cursor_string(&cursor);
        cursor_skip(&cursor, -cursor_offset(&cursor, list) & 3);
        if (unit.stream == NO_STREAM)
            unit = (struct pdb_unit){unit.name, .stream = NO_STREAM};
        has_memory = vec_push(&units->list, unit);
    }
    free(is_taken);
    return has_memory;
}

static bool map_units(struct pdb *pdb, struct cursor contributions)
{
    struct span_list list = {0};
    size_t size = CONTRIBUTION_SIZE + (cursor_u32(&contributions) == LONG_CONTRIBUTIONS ? 4 : 0);
    while (cursor_left(&contributions)) {
        struct cursor entry = cursor_take(&contributions, size);
        uint16_t section = (uint16_t)cursor_u32(&entry);
        struct span span = {.start = us_pdb_code_rva(pdb, section, cursor_u32(&entry))};
        span.end = span.start + cursor_u32(&entry);
        cursor_skip(&entry, 4);
        uint32_t unit = cursor_u16(&entry);
        span.value = 2 * unit + list.spans.count % 2;
        if (span.start && unit < pdb->units.list.count && !vec_push(&list.spans, span)) {
            free(list.spans.items);
            return false;
        }
    }
    return us_span_map_build(&pdb->units.by_rva, &list, LOWEST_VALUE_WINS);
}

const struct pdb_units *us_pdb_units(struct pdb *pdb)
{
    if (once_begin(&pdb->units_listed)) {
        struct cursor dbi = cursor_at(us_msf_stream(&pdb->msf, PDB_DBI_STREAM), DBI_HEADER_SIZE);
        if (!list_units(&pdb->units, cursor_bytes(&dbi, pdb->unit_list_size)) ||
            !map_units(pdb, cursor_take(&dbi, pdb->contributions_size)))
            us_object_lacks_memory(pdb->object, "its units");
        if (dbi.failed)
            us_warn(&pdb->object->warner, "%s: its list of units is damaged", pdb->object->path);
        us_once_end(&pdb->units_listed);
    }
    return &pdb->units;
}

struct bytes us_pdb_records(struct pdb *pdb, const struct pdb_unit *unit)
{
    return bytes_surviving(us_msf_stream(&pdb->msf, unit->stream), 0, unit->records_size);
}

struct bytes us_pdb_subsections(struct pdb *pdb, const struct pdb_unit *unit)
{
    return bytes_surviving(us_msf_stream(&pdb->msf, unit->stream),
                           (uint64_t)unit->records_size + unit->old_lines_size,
                           unit->subsections_size);
}

struct bytes us_pdb_strings(struct pdb *pdb)
{
    struct bytes stream = us_msf_stream(&pdb->msf, pdb->string_stream);
    struct cursor size = cursor_at(stream, 8);
    return bytes_surviving(stream, 12, cursor_u32(&size));
}

uint32_t us_pdb_code_rva(const struct pdb *pdb, uint16_t section, uint32_t offset)
{
    if (!section || section > pdb->object->segments.count)
        return 0;
    const struct segment *segment = &pdb->object->segments.items[section - 1];
    bool is_code = segment->executable && offset < segment->memory_size;
    return is_code ? (uint32_t)segment->file_offset + offset : 0;
}
