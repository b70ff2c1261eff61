/* Names, lines and inline chains from Go's own table, for programs with no DWARF. */
#include "object/go.h"

#include <stdlib.h>

#include "symbols/source.h"

struct go_source {
    struct go_table table;
    const struct object *binary;
};

static unspool_source_frame place_at(const struct go_table *table,
                                     const struct go_function *function, uint64_t link_address)
{
    struct go_value file, line;
    if (!us_go_value_at(table, function, function->file_values, link_address, &file) ||
        !us_go_value_at(table, function, function->line_values, link_address, &line) ||
        file.value < 0)
        return (unspool_source_frame){0};
    struct cursor offset = cursor_at(
        table->unit_files, 4 * ((uint64_t)function->first_unit_file + (uint32_t)file.value));
    const char *path = bytes_string_at(table->files, cursor_u32(&offset));
    return (unspool_source_frame){.file = offset.failed ? NULL : path,
                                  .line = (uint32_t)line.value};
}

/* If the code at `*address` was inlined: gives its function's name, and moves to its call. */
static const char *leave_inlined(const struct go_source *source, const struct go_function *function,
                                 uint64_t *address)
{
    const struct go_table *table = &source->table;
    struct go_value index;
    if (!function->inline_tree ||
        !us_go_value_at(table, function, function->inline_values, *address, &index) ||
        index.value < 0)
        return NULL;
    uint64_t offset =
        table->is_before_1_20 ? 20 * (uint64_t)index.value + 12 : 16 * (uint64_t)index.value + 4;
    struct cursor call =
        cursor_at(us_object_bytes_at(source->binary, function->inline_tree), offset);
    const char *name = bytes_string_at(table->names, cursor_u32(&call));
    *address = function->start + cursor_u32(&call);
    return call.failed ? NULL : name;
}

static unspool_miss describe(void *state, struct source_query *query)
{
    const struct go_source *source = state;
    struct go_function function;
    uint64_t address = query->link_address;
    if (!us_go_function_at(&source->table, address, &function))
        return UNSPOOL_MISS_NO_DEBUG_INFO;
    const char *inlined = "";
    for (size_t level = 1; inlined; level++) {
        unspool_source_frame frame = query->wants_lines
                                         ? place_at(&source->table, &function, address)
                                         : (unspool_source_frame){0};
        inlined = query->wants_functions && level < UNSPOOL_MAX_SOURCE_FRAMES
                      ? leave_inlined(source, &function, &address)
                      : NULL;
        frame.function = inlined ? inlined : query->wants_functions ? function.name : NULL;
        if (query->frame_count == query->capacity)
            memmove(query->frames, query->frames + 1, --query->frame_count * sizeof frame);
        query->frames[query->frame_count++] = frame;
    }
    return UNSPOOL_MISS_NONE;
}

static unspool_miss open_source(unspool_module *module, struct names *names,
                                struct heap_count *heap_size, void **state)
{
    (void)names;
    struct go_source source = {.binary = module->binary};
    if (!us_go_table_open(module->binary, &source.table))
        return UNSPOOL_MISS_NO_DEBUG_INFO;
    *state = malloc(sizeof source);
    if (!*state)
        return UNSPOOL_MISS_NO_MEMORY;
    heap_count_add(heap_size, sizeof source);
    memcpy(*state, &source, sizeof source);
    return UNSPOOL_MISS_NONE;
}

const struct debug_source us_go_source = {open_source, describe, free, NULL};
