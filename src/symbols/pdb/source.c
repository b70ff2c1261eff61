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

    pthread_mutex_t lock; /* Guards the names of inlined functions. */
    struct map names_by_inlinee;
    struct arena names;
    size_t name_bytes;

    struct decoded_unit decoded[];
};

static const char *name_of_inlinee(struct pdb_source *source, uint32_t inlinee)
{
    pthread_mutex_lock(&source->lock);
    char *name = us_map_get(&source->names_by_inlinee, inlinee);
    struct text text = {0};
    if (!name && source->name_bytes < MOST_NAME_BYTES &&
        us_add_inlinee_name(source->pdb, inlinee, &text)) {
        source->name_bytes += text.size;
        name = us_arena_string(&source->names, text.data, text.size);
        if (name)
            us_map_put(&source->names_by_inlinee, inlinee, name);
    }
    pthread_mutex_unlock(&source->lock);
    us_text_free(&text);
    return name ? name : "";
}

static const char *name_of_scope(struct pdb_source *source, struct pdb_scope *scope)
{
    const char *name = atomic_load_explicit(&scope->name, memory_order_acquire);
    if (!name) {
        name = name_of_inlinee(source, scope->inlinee);
        atomic_store_explicit(&scope->name, name, memory_order_release);
    }
    return *name ? name : NULL;
}

static unspool_source_frame place_in(const struct pdb_source *source,
                                     const struct decoded_unit *decoded,
                                     const struct pdb_scope *scope, uint64_t rva, size_t *hint)
{
    const struct pdb_row *rows = decoded->rows.items;
    size_t below = 0;
    if (!scope || scope->parent == NO_SPAN) {
        below = *hint =
            count_keys_from(rows, decoded->rows.count, sizeof *rows, 2 * rva + 1, *hint);
    } else if (scope->row_count) {
        rows = decoded->scope_rows.items + scope->first_row;
        below = count_keys_up_to(rows, scope->row_count, sizeof *rows, 2 * rva + 1);
    }
    if (!below || rows[below - 1].file == NO_FILE)
        return (unspool_source_frame){0};
    const struct pdb_row *row = &rows[below - 1];
    struct cursor checksum = cursor_at(decoded->checksums, row->file);
    const char *path = bytes_string_at(us_pdb_strings(source->pdb), cursor_u32(&checksum));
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
            frame = place_in(source, decoded, scope, rva, &position->row);
        if (query->wants_functions && scope)
            frame.function = name_of_scope(source, scope);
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
    if (!us_pe_identity(module->binary, &identity) || !identity.pdb_path)
        return UNSPOOL_MISS_NO_DEBUG_INFO;
    return module->debug_status == UNSPOOL_ERROR_FORMAT ? UNSPOOL_MISS_DAMAGED
                                                        : UNSPOOL_MISS_NO_FILE;
}

static unspool_miss open_source(unspool_module *module, struct names *names, void **state)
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
    free(source);
}

const struct debug_source us_pdb_source = {open_source, describe, close_source, NULL};
