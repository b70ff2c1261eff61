/* Names, lines and inline chains from Go's own table, for programs with no DWARF. */
#include "object/go.h"

#include <stdlib.h>

#include "symbols/source.h"

struct go_source {
    struct go_table table;
    const struct object *binary;
};

static unspool_miss describe(void *state, struct source_query *query)
{
    const struct go_source *source = state;
    struct go_function function;
    uint64_t address = query->link_address;
    if (!us_go_function_at(&source->table, address, &function))
        return UNSPOOL_MISS_NO_DEBUG_INFO;
    bool is_inlined = true;
    for (size_t level = 1; is_inlined; level++) {
        struct go_call call;
        is_inlined = us_go_call_at(source->binary, &source->table, &function, &address, &call) &&
                     query->wants_functions && level < UNSPOOL_MAX_SOURCE_FRAMES;
        unspool_source_frame frame = {
            .function = is_inlined               ? call.name
                        : query->wants_functions ? function.name
                                                 : NULL,
            .file = query->wants_lines ? call.file : NULL,
            .line = query->wants_lines ? call.line : 0,
        };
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

const struct debug_source us_go_source = {.open = open_source, .describe = describe, .close = free};
