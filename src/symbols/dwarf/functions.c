/* A unit's functions, and the calls that were inlined into each. */
#include <stdlib.h>

#include "symbols/dwarf/dwarf.h"

enum {
    DEEPEST_NESTING = 1024,
};

/* A function, or a call that was inlined into it. */
struct scope {
    _Atomic(const char *) name; /* Readable; NULL until it is needed. */
    uint64_t entry_offset;
    uint32_t parent; /* Scope 0 is the function itself. */
    uint32_t depth;
    uint32_t call_file, call_line, call_column, discriminator;
};

struct function {
    uint64_t entry_offset;
    struct once read;
    bool is_name_bare;
    const char *name;
    VEC(struct scope) scopes;
    struct span_map scope_map;
};

static bool list_functions(struct unit *unit, const struct abbreviations *table,
                           struct span_list *list)
{
    struct function_table *functions = &unit->functions;
    struct cursor cursor = cursor_over(unit->entries);
    while (cursor_left(&cursor)) {
        size_t left = cursor_left(&cursor);
        const struct abbreviation *abbreviation = cursor_abbreviation(&cursor, table);
        if (!abbreviation)
            continue;
        if (LIKELY(abbreviation->kind != ENTRY_FUNCTION)) {
            cursor_skip_entry(&cursor, table, abbreviation);
            continue;
        }
        struct entry entry;
        cursor_entry(&cursor, table, abbreviation, &entry);
        if (!vec_push(&functions->functions,
                      (struct function){.entry_offset = unit->entries.size - left}))
            return us_unit_lacks_memory(unit);
        if (!cursor.failed &&
            !us_add_ranges(unit, &entry, (uint32_t)functions->functions.count - 1, list))
            return false;
    }
    return !cursor.failed || us_unit_damaged(unit, "entries");
}

static struct function *function_at(struct unit *unit, uint64_t link_address, size_t *hint)
{
    struct function_table *table = &unit->functions;
    if (once_begin(&table->read)) {
        const struct abbreviations *abbreviations = us_unit_abbreviations(unit);
        struct span_list list = {0};
        if (abbreviations)
            list_functions(unit, abbreviations, &list);
        vec_shrink(&table->functions);
        if (wasm_core_of(unit->file->dwarf))
            us_fit_spans_to_bodies(unit->file->dwarf, &list);
        us_drop_dead_spans(unit->file->dwarf, &list);
        if (!us_span_map_build(&table->map, &list, HIGHEST_VALUE_WINS))
            us_unit_lacks_memory(unit);
        count_unit_heap(unit, vec_size(&table->functions) + span_map_size(&table->map));
        us_once_end(&table->read);
    }
    uint32_t index = span_map_find(&table->map, link_address, hint);
    return index == NO_SPAN ? NULL : &table->functions.items[index];
}

/* Gives the new scope's number; or NO_SPAN, on failure or if the chain would be too long. */
static uint32_t add_scope(struct unit *unit, struct function *function, const struct entry *entry,
                          uint64_t entry_offset, uint32_t parent, struct span_list *list)
{
    uint32_t index = (uint32_t)function->scopes.count;
    uint32_t depth = function->scopes.items[parent].depth + 1;
    if (depth == UNSPOOL_MAX_SOURCE_FRAMES)
        return NO_SPAN;
    bool is_added =
        vec_push(&function->scopes,
                 (struct scope){
                     .entry_offset = entry_offset,
                     .parent = parent,
                     .depth = depth,
                     .call_file = entry_has(entry, AT_CALL_FILE)
                                      ? (uint32_t)entry->values[AT_CALL_FILE].number
                                      : UINT32_MAX,
                     .call_line = (uint32_t)entry_value(entry, AT_CALL_LINE).number,
                     .call_column = (uint32_t)entry_value(entry, AT_CALL_COLUMN).number,
                     .discriminator = (uint32_t)entry_value(entry, AT_DISCRIMINATOR).number,
                 }) ||
        us_unit_lacks_memory(unit);
    return is_added && us_add_ranges(unit, entry, index, list) ? index : NO_SPAN;
}

static void list_scopes(struct unit *unit, struct function *function, struct span_list *list)
{
    const struct abbreviations *table = us_unit_abbreviations(unit);
    struct cursor cursor = cursor_at(unit->entries, function->entry_offset);
    uint32_t enclosing[DEEPEST_NESTING]; /* NO_SPAN inside a function that is nested in this one. */
    size_t depth = 0;
    do {
        uint64_t entry_offset = unit->entries.size - cursor_left(&cursor);
        const struct abbreviation *abbreviation = cursor_abbreviation(&cursor, table);
        if (!abbreviation) {
            depth -= depth > 0;
            continue;
        }
        uint32_t scope = depth ? enclosing[depth - 1] : 0;
        if (abbreviation->kind == ENTRY_INLINED && scope != NO_SPAN) {
            struct entry entry;
            cursor_entry(&cursor, table, abbreviation, &entry);
            scope = cursor.failed ? NO_SPAN
                                  : add_scope(unit, function, &entry, entry_offset, scope, list);
        } else {
            cursor_skip_entry(&cursor, table, abbreviation);
            scope = depth && abbreviation->kind != ENTRY_OTHER ? NO_SPAN : scope;
        }
        if (abbreviation->has_children && depth == DEEPEST_NESTING)
            cursor_fail(&cursor);
        else if (abbreviation->has_children)
            enclosing[depth++] = scope;
    } while (depth && cursor_left(&cursor));
    if (cursor.failed)
        us_unit_damaged(unit, "entries");
}

static void repair_scopes(struct unit *unit, const struct function *function, uint64_t link_address,
                          struct span_list *list)
{
    size_t count = function->scopes.count;
    uint32_t *parents = calloc(count + 1, sizeof *parents);
    for (size_t i = 0; parents && i < count; i++)
        parents[i] = function->scopes.items[i].parent;
    if (!parents || !us_keep_sound_scopes(unit->file->dwarf, link_address, parents, count, list)) {
        list->spans.count = 0;
        us_unit_lacks_memory(unit);
    }
    free(parents);
}

static bool has_symbol(const struct dwarf *dwarf, uint64_t link_address)
{
    const struct symbol *symbol = us_symbol_at(us_module_symbols(dwarf->module), link_address);
    return symbol && symbol->is_sized;
}

static void read_function(struct unit *unit, struct function *function, uint64_t link_address)
{
    struct span_list list = {0};
    function->name = us_function_name(unit, function->entry_offset, false, &function->is_name_bare);
    if (function->is_name_bare && !has_symbol(unit->file->dwarf, link_address))
        function->name =
            us_function_name(unit, function->entry_offset, true, &function->is_name_bare);
    if (vec_push(&function->scopes, (struct scope){.depth = 0}))
        list_scopes(unit, function, &list);
    vec_shrink(&function->scopes);
    if (wasm_core_of(unit->file->dwarf))
        repair_scopes(unit, function, link_address, &list);
    if (!us_span_map_build(&function->scope_map, &list, HIGHEST_VALUE_WINS) ||
        !function->scopes.count)
        us_unit_lacks_memory(unit);
    count_unit_heap(unit, vec_size(&function->scopes) + span_map_size(&function->scope_map));
}

static const char *name_of_scope(struct unit *unit, struct scope *scope)
{
    const char *name = atomic_load_explicit(&scope->name, memory_order_acquire);
    if (!name) {
        bool is_bare;
        name = us_function_name(unit, scope->entry_offset, true, &is_bare);
        atomic_store_explicit(&scope->name, name, memory_order_release);
    }
    return name;
}

bool us_find_functions(struct unit *unit, struct unit *skeleton, unspool_source_frame innermost,
                       struct source_query *query)
{
    struct function *function = function_at(unit, query->link_address, &query->position->function);
    if (!function)
        return false;
    if (once_begin(&function->read)) {
        read_function(unit, function, query->link_address);
        us_once_end(&function->read);
    }

    uint32_t index =
        span_map_find(&function->scope_map, query->link_address, &query->position->scope);
    unspool_source_frame frame = innermost;
    while (index != NO_SPAN && index) {
        struct scope *scope = &function->scopes.items[index];
        if (scope->depth < query->capacity) {
            frame.function = name_of_scope(unit, scope);
            query->frames[query->frame_count++] = frame;
        }
        if (query->wants_lines)
            frame = (unspool_source_frame){NULL,
                                           us_source_path(skeleton, scope->call_file),
                                           scope->call_line,
                                           scope->call_column,
                                           scope->discriminator,
                                           0};
        index = scope->parent;
    }
    frame.function = function->name;
    query->frames[query->frame_count++] = frame;
    query->prefers_symbol = function->is_name_bare;
    return true;
}

void us_function_table_free(struct function_table *table)
{
    for (size_t i = 0; i < table->functions.count; i++) {
        free(table->functions.items[i].scopes.items);
        free(table->functions.items[i].scope_map.edges);
    }
    free(table->functions.items);
    free(table->map.edges);
}
