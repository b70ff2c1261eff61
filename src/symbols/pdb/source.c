/* A PDB as a source for the symbolizer. */
#include <stdlib.h>

#include "object/pe/pe.h"
#include "symbols/pdb/unit.h"

enum {
    MOST_NAME_BYTES = 1 << 30, /* Each name repeats its class's, so they can outgrow the file. */
};

struct pdb_source {
    struct pdb *pdb;
    const struct pdb_units *units;
    struct heap_count *heap_size;

    pthread_mutex_t lock; /* Guards these three. */
    struct map names_by_inlinee;
    struct arena names;
    struct pdb_exporters exporters;

    struct decoded_unit decoded[];
};

static size_t size_of_names(const struct pdb_source *source)
{
    return map_size(&source->names_by_inlinee) + arena_size(&source->names) +
           dict_size(&source->exporters.by_name);
}

/* Empty if it has none; NULL if memory ran out. The lock must be held. */
static const char *name_of_inlinee(struct pdb_source *source, const struct decoded_unit *decoded,
                                   uint32_t inlinee)
{
    if (is_imported(inlinee) &&
        !us_resolve_import(source->pdb, &source->exporters, decoded->imports, inlinee, &inlinee))
        return NULL;
    const char *name = inlinee ? us_map_get(&source->names_by_inlinee, inlinee) : "";
    if (name)
        return name;
    struct text text = {0};
    if (us_add_inlinee_name(source->pdb, inlinee, &text)) {
        name = us_arena_string(&source->names, text.data, text.size);
        name = name ? us_pdb_plain_name(name, &source->names) : NULL;
    } else if (!text.failed) {
        name = "";
    }
    us_text_free(&text);
    if (name)
        us_map_put(&source->names_by_inlinee, inlinee, (void *)name);
    return name;
}

static const char *find_name(struct pdb_source *source, const struct decoded_unit *decoded,
                             const struct pdb_scope *scope)
{
    pthread_mutex_lock(&source->lock);
    size_t size_before = size_of_names(source);
    const char *name = size_before > MOST_NAME_BYTES ? NULL
                       : scope->depth ? name_of_inlinee(source, decoded, scope->inlinee)
                                      : us_pdb_plain_name(scope->stored_name, &source->names);
    heap_count_add(source->heap_size, size_of_names(source) - size_before);
    pthread_mutex_unlock(&source->lock);
    if (!name)
        us_object_lacks_memory(source->pdb->object, "the name of a function");
    return name ? name : "";
}

static const char *name_of_scope(struct pdb_source *source, const struct decoded_unit *decoded,
                                 struct pdb_scope *scope)
{
    const char *name = atomic_load_explicit(&scope->name, memory_order_acquire);
    if (!name) {
        name = find_name(source, decoded, scope);
        atomic_store_explicit(&scope->name, name, memory_order_release);
    }
    return *name ? name : NULL;
}

static const struct pdb_row *row_of_function(const struct decoded_unit *decoded, uint64_t rva,
                                             bool is_innermost, size_t *below)
{
    const struct pdb_row *rows = decoded->rows.items;
    *below = count_keys_from(rows, decoded->rows.count, sizeof *rows, 2 * rva + 1, *below);
    /* With no prologue, the first statement begins at once. The entry keeps the opening line. */
    if (is_innermost && *below > 1 && rows[*below - 2].begins_function &&
        rows[*below - 2].order == 2 * rva + 1)
        return &rows[*below - 2];
    return *below ? &rows[*below - 1] : NULL;
}

static const struct pdb_row *row_of_site(const struct decoded_unit *decoded,
                                         const struct pdb_scope *site, uint64_t rva)
{
    const struct pdb_row *rows =
        site->row_count ? decoded->scope_rows.items + site->first_row : NULL;
    size_t below = count_keys_up_to(rows, site->row_count, sizeof *rows, 2 * rva + 1);
    return below ? &rows[below - 1] : NULL;
}

static unspool_source_frame place_of(struct pdb *pdb, const struct decoded_unit *decoded,
                                     const struct pdb_row *row)
{
    if (!row || row->file == NO_FILE)
        return (unspool_source_frame){0};
    struct cursor checksum = cursor_at(decoded->checksums, row->file);
    const char *path = bytes_string_at(us_pdb_strings(pdb), cursor_u32(&checksum));
    return (unspool_source_frame){
        .file = checksum.failed ? NULL : path, .line = row->line, .column = row->column};
}

/* A line alone needs the scopes too, as only they have the lines of inlined code. */
static struct decoded_unit *decode(struct pdb_source *source, size_t index)
{
    struct decoded_unit *decoded = &source->decoded[index];
    if (once_begin(&decoded->made)) {
        const struct pdb_unit *unit = &source->units->list.items[index];
        const struct object *file = source->pdb->object;
        unspool_miss lines_miss = us_read_pdb_lines(source->pdb, unit, decoded);
        unspool_miss scopes_miss = us_read_pdb_scopes(source->pdb, unit, decoded);
        decoded->miss = lines_miss ? lines_miss : scopes_miss;
        if (decoded->miss == UNSPOOL_MISS_DAMAGED)
            us_warn(&file->warner, "%s: the debug info of %s is damaged", file->path, unit->name);
        else if (decoded->miss == UNSPOOL_MISS_NO_MEMORY)
            us_object_lacks_memory(file, "its debug info");
        heap_count_add(source->heap_size, vec_size(&decoded->rows) + vec_size(&decoded->inlinees) +
                                              vec_size(&decoded->scopes) +
                                              vec_size(&decoded->scope_rows) +
                                              span_map_size(&decoded->innermost_scopes));
        us_once_end(&decoded->made);
    }
    return decoded;
}

static struct pdb_scope *scope_at(const struct decoded_unit *decoded, uint32_t index)
{
    return index == NO_SPAN ? NULL : &decoded->scopes.items[index];
}

static struct pdb_scope *skip_levels_beyond(const struct decoded_unit *decoded,
                                            struct pdb_scope *scope, size_t capacity)
{
    while (scope && scope->depth >= MIN(capacity, UNSPOOL_MAX_SOURCE_FRAMES))
        scope = scope_at(decoded, scope->parent);
    return scope;
}

static unspool_miss describe(void *state, struct source_query *query)
{
    struct pdb_source *source = state;
    struct source_position *position = query->position;
    uint64_t rva = query->link_address - source->pdb->object->link_base;
    uint32_t owner = span_map_find(&source->units->by_rva, rva, &position->unit);
    if (owner == NO_SPAN)
        return UNSPOOL_MISS_NO_DEBUG_INFO;
    const struct decoded_unit *decoded = decode(source, owner / 2);
    struct pdb_scope *scope =
        scope_at(decoded, span_map_find(&decoded->innermost_scopes, rva, &position->scope));
    if (query->wants_functions)
        scope = skip_levels_beyond(decoded, scope, query->capacity);

    bool is_whole = true;
    do {
        unspool_source_frame frame = {0};
        if (query->wants_lines)
            frame =
                place_of(source->pdb, decoded,
                         scope && scope->depth
                             ? row_of_site(decoded, scope, rva)
                             : row_of_function(decoded, rva, !query->frame_count, &position->row));
        if (query->wants_functions && scope)
            frame.function = name_of_scope(source, decoded, scope);
        is_whole &= !frame.file != query->wants_lines && !frame.function != query->wants_functions;
        if (frame.file || (scope && query->wants_functions))
            query->frames[query->frame_count++] = frame;
        scope = scope && query->wants_functions ? scope_at(decoded, scope->parent) : NULL;
    } while (scope);
    if (is_whole)
        return UNSPOOL_MISS_NONE;
    return decoded->miss ? decoded->miss : UNSPOOL_MISS_NO_DEBUG_INFO;
}

static unspool_miss why_there_is_none(const unspool_module *module)
{
    struct pe_identity identity;
    if (module->debug || !us_pe_identity(module->binary, &identity) || !identity.pdb_path)
        return UNSPOOL_MISS_NO_DEBUG_INFO;
    return module->debug_status == UNSPOOL_ERROR_FORMAT ? UNSPOOL_MISS_DAMAGED
                                                        : UNSPOOL_MISS_NO_FILE;
}

static unspool_miss open_source(unspool_module *module, struct names *names,
                                struct heap_count *heap_size, void **state)
{
    (void)names; /* Those of functions are not mangled. */
    struct pdb *pdb = us_module_pdb(module);
    if (!pdb)
        return why_there_is_none(module);
    const struct pdb_units *units = us_pdb_units(pdb);
    struct pdb_source *source =
        calloc(1, sizeof *source + units->list.count * sizeof *source->decoded);
    if (!source)
        return UNSPOOL_MISS_NO_MEMORY;
    source->pdb = pdb;
    source->units = units;
    source->heap_size = heap_size;
    heap_count_add(heap_size, sizeof *source + units->list.count * sizeof *source->decoded);
    pthread_mutex_init(&source->lock, NULL);
    *state = source;
    return UNSPOOL_MISS_NONE;
}

static void close_source(void *state)
{
    struct pdb_source *source = state;
    for (size_t i = 0; i < source->units->list.count; i++) {
        struct decoded_unit *decoded = &source->decoded[i];
        free(decoded->rows.items);
        free(decoded->inlinees.items);
        free(decoded->scopes.items);
        free(decoded->scope_rows.items);
        free(decoded->innermost_scopes.edges);
    }
    pthread_mutex_destroy(&source->lock);
    us_map_free(&source->names_by_inlinee);
    us_arena_free(&source->names);
    us_dict_free(&source->exporters.by_name);
    free(source);
}

const struct debug_source us_pdb_source = {
    .open = open_source, .describe = describe, .close = close_source};
