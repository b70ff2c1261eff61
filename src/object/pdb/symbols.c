/* Names for code: each unit's functions, and the publics, which are all that a stripped PDB has. */
#include "object/pdb/records.h"

enum {
    PUBLIC_IS_FUNCTION = 2,
};

struct function_reader us_read_pdb_functions(struct pdb *pdb, const struct pdb_unit *unit)
{
    struct function_reader reader = {pdb, .records = us_pdb_records(pdb, unit)};
    reader.cursor = cursor_at(reader.records, unit->records_size ? FIRST_RECORD : 0);
    return reader;
}

static uint32_t read_rva(const struct pdb *pdb, struct cursor *body)
{
    uint32_t offset = cursor_u32(body);
    return us_pdb_code_rva(pdb, cursor_u16(body), offset);
}

static void read_procedure(const struct pdb *pdb, struct cursor *body,
                           struct pdb_function *function)
{
    cursor_skip(body, 4);
    function->size = cursor_u32(body);
    cursor_skip(body, 12);
    function->rva = read_rva(pdb, body);
    cursor_skip(body, 1);
    function->name = cursor_string(body);
}

static void read_thunk(const struct pdb *pdb, struct cursor *body, struct pdb_function *function)
{
    cursor_skip(body, 4);
    function->rva = read_rva(pdb, body);
    function->size = cursor_u16(body);
    cursor_skip(body, 1);
    function->name = cursor_string(body);
}

/* It follows its function, and has no name of its own. */
static void read_part(const struct function_reader *reader, struct cursor *body,
                      struct pdb_function *function)
{
    function->is_part = true;
    function->size = cursor_u32(body);
    cursor_skip(body, 4);
    uint32_t offset = cursor_u32(body), owner_offset = cursor_u32(body);
    function->rva = us_pdb_code_rva(reader->pdb, cursor_u16(body), offset);
    if (us_pdb_code_rva(reader->pdb, cursor_u16(body), owner_offset) == reader->latest_whole.rva)
        function->name = reader->latest_whole.name;
}

bool us_next_pdb_function(struct function_reader *reader, struct pdb_function *function)
{
    while (cursor_left(&reader->cursor)) {
        struct record record = read_record(&reader->cursor);
        *function = (struct pdb_function){.is_global = record.kind == S_GPROC32 ||
                                                       record.kind == S_GPROC32_ID};
        cursor_skip(&record.body, 4);
        uint64_t end = cursor_u32(&record.body);
        if (function->is_global || record.kind == S_LPROC32 || record.kind == S_LPROC32_ID)
            read_procedure(reader->pdb, &record.body, function);
        else if (record.kind == S_THUNK32)
            read_thunk(reader->pdb, &record.body, function);
        else if (record.kind == S_SEPCODE)
            read_part(reader, &record.body, function);
        else
            continue;
        function->inner_records =
            cursor_bytes(&reader->cursor, end - cursor_offset(&reader->cursor, reader->records));
        if (record.body.failed)
            cursor_fail(&reader->cursor);
        if (!function->is_part)
            reader->latest_whole = *function;
        if (function->rva && function->size && function->name && *function->name)
            return true;
    }
    return false;
}

static bool list_functions(struct pdb *pdb, const struct pdb_unit *unit, struct symbol_list *list)
{
    struct function_reader reader = us_read_pdb_functions(pdb, unit);
    for (struct pdb_function function; us_next_pdb_function(&reader, &function);) {
        struct symbol symbol = {
            .link_address = pdb->object->link_base + function.rva,
            .size = function.size,
            .name = us_pdb_plain_name(function.name, &list->names),
            .binding = function.is_global ? SYMBOL_GLOBAL : SYMBOL_LOCAL,
            .is_sized = true,
            .is_function = !function.is_part,
        };
        if (!symbol.name || !vec_push(&list->symbols, symbol))
            return false;
    }
    return true;
}

/* C's names carry their calling convention: "f@@8" anywhere, and on x86 "_f", "_f@8" and "@f@8". */
static const char *undecorate(const char *name, unspool_arch arch, struct arena *copies)
{
    if (*name == '?')
        return name;
    name += arch == UNSPOOL_ARCH_X86 && (*name == '_' || *name == '@') && name[1];
    size_t size = strcspn(name, "@");
    const char *digits = name + size + strspn(name + size, "@");
    bool has_count = size && *digits && !digits[strspn(digits, "0123456789")];
    return has_count ? us_arena_string(copies, name, size) : name;
}

/* A public has no size, but cannot reach past the section that it came in. */
static uint64_t room_after(struct pdb *pdb, uint32_t rva)
{
    const struct span_map *map = &us_pdb_units(pdb)->by_rva;
    const struct segment *segment = us_object_segment_at(pdb->object, rva);
    uint64_t end = segment ? segment->link_address + segment->memory_size : rva;
    size_t next = 0;
    if (span_map_find(map, rva, &next) != NO_SPAN && next < map->count)
        end = MIN(end, map->edges[next].start);
    return end - rva;
}

static bool list_publics(struct pdb *pdb, struct symbol_list *list)
{
    struct cursor records = cursor_over(us_msf_stream(&pdb->msf, pdb->symbol_stream));
    while (cursor_left(&records)) {
        struct record record = read_record(&records);
        if (record.kind != S_PUB32)
            continue;
        bool is_function = cursor_u32(&record.body) & PUBLIC_IS_FUNCTION;
        uint32_t rva = read_rva(pdb, &record.body);
        const char *name = cursor_string(&record.body);
        if (!rva || !*name)
            continue;
        struct symbol symbol = {
            .link_address = pdb->object->link_base + rva,
            .size = room_after(pdb, rva),
            .name = undecorate(name, pdb->object->arch, &list->names),
            .binding = is_function ? SYMBOL_GLOBAL : SYMBOL_WEAK,
            .is_function = is_function,
        };
        if (!symbol.name || !vec_push(&list->symbols, symbol))
            return false;
    }
    return true;
}

bool us_pdb_list_symbols(struct object *object, struct symbol_list *list)
{
    const struct pdb_units *units = us_pdb_units(object->pdb);
    for (size_t i = 0; i < units->list.count; i++) {
        if (!list_functions(object->pdb, &units->list.items[i], list))
            return false;
    }
    return list_publics(object->pdb, list);
}
