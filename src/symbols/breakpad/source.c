/* Names, lines and inline chains from a symbol file. A function is read on first use. */
#include "symbols/source.h"

#include <stdlib.h>

#include "base/sort.h"
#include "base/words.h"
#include "symbols/breakpad/function.h"

struct function {
    struct function_ranges code;
    int32_t file; /* That of its first line of its own. */
};

struct breakpad_source {
    struct breakpad_file *file;
    struct names *names;
    struct heap_count *heap_size;
    atomic_bool has_warned;
    /* What has been read, by the records' indexes. Threads that race just read it twice. */
    _Atomic(const char *) *strings[RECORD_PUBLIC + 1];
    _Atomic(const struct function *) *functions;
    pthread_mutex_t lock; /* Guards the arena. */
    struct arena arena;
};

/* One answer in the making. */
struct inquiry {
    struct breakpad_source *source;
    bool lacks_memory;
};

/* A copy with a NUL added, which lasts as long as the source. */
static void *keep(struct inquiry *inquiry, const void *data, size_t size)
{
    struct breakpad_source *source = inquiry->source;
    pthread_mutex_lock(&source->lock);
    size_t old_size = arena_size(&source->arena);
    char *copy = us_arena_string(&source->arena, data, size);
    heap_count_add(source->heap_size, arena_size(&source->arena) - old_size);
    pthread_mutex_unlock(&source->lock);
    inquiry->lacks_memory |= !copy;
    return copy;
}

/* What a record has after its numbers, or NULL if that is no name. */
static const char *name_in(struct inquiry *inquiry, enum record_kind kind,
                           const struct record *record)
{
    _Atomic(const char *) *slot = &inquiry->source->strings[kind][record->index];
    const char *name = atomic_load_explicit(slot, memory_order_acquire);
    struct bytes text = cursor_rest(&record->rest);
    if (name || !text.size || us_is_placeholder(text))
        return name;
    name = keep(inquiry, text.data, text.size);
    if (name && kind != RECORD_FILE)
        name = us_names_readable(inquiry->source->names, name);
    atomic_store_explicit(slot, name, memory_order_release);
    return name;
}

static bool find_numbered(struct breakpad_file *file, enum record_kind kind, int32_t number,
                          struct record *record)
{
    const struct index_entry *entries = file->index.records[kind].items;
    size_t count = count_keys_up_to(entries, file->index.records[kind].count, sizeof *entries,
                                    (uint64_t)number);
    if (!count || entries[count - 1].key != (uint64_t)number)
        return false;
    *record = us_record_at(file, kind, count - 1);
    return true;
}

static const char *name_of_file(struct inquiry *inquiry, int32_t number)
{
    struct record record;
    return find_numbered(inquiry->source->file, RECORD_FILE, number, &record)
               ? name_in(inquiry, RECORD_FILE, &record)
               : NULL;
}

/* Finds what a call calls. `*file` is where that is defined, which only the older layout says. */
static bool find_origin(struct breakpad_file *symbol_file, const struct code_range *call,
                        struct record *origin, int32_t *file)
{
    *file = -1;
    if (!find_numbered(symbol_file, RECORD_ORIGIN, call->origin, origin))
        return false;
    if (call->file == FILE_OF_CALLER) {
        *file = (int32_t)us_read_integer(&origin->rest);
        cursor_skip_blanks(&origin->rest);
    }
    return !origin->rest.failed;
}

static int32_t find_own_file(const struct function_ranges *code)
{
    for (size_t i = 0; i < code->ranges.count && code->ranges.items[i].key <= UINT32_MAX; i++) {
        if (!us_range_at(code, 1, (uint32_t)code->ranges.items[i].key))
            return code->ranges.items[i].file;
    }
    return -1;
}

static const struct function *function_of(struct inquiry *inquiry, const struct record *record)
{
    struct breakpad_source *source = inquiry->source;
    _Atomic(const struct function *) *slot = &source->functions[record->index];
    const struct function *kept = atomic_load_explicit(slot, memory_order_acquire);
    if (kept)
        return kept;
    struct function function;
    inquiry->lacks_memory |= !us_read_function(source->file, record, &function.code);
    struct code_range *ranges = function.code.ranges.items;
    if (!inquiry->lacks_memory) {
        function.file = find_own_file(&function.code);
        function.code.ranges.items =
            keep(inquiry, ranges, function.code.ranges.count * sizeof *ranges);
    }
    free(ranges);
    if (inquiry->lacks_memory)
        return NULL;
    const struct object *object = source->file->object;
    if (function.code.bad_count && !atomic_exchange(&source->has_warned, true))
        us_warn(&object->warner, "%s: skipped bad line or INLINE records", object->path);
    kept = keep(inquiry, &function, sizeof function);
    atomic_store_explicit(slot, kept, memory_order_release);
    return kept;
}

static void add_frame(struct inquiry *inquiry, struct source_query *query, const char *function,
                      const struct code_range *place, int32_t own_file)
{
    unspool_source_frame frame = {.function = function};
    if (place && query->wants_lines) {
        frame.file = name_of_file(inquiry, place->file == FILE_OF_CALLER ? own_file : place->file);
        frame.line = place->line;
    }
    if (query->wants_functions || frame.file)
        query->frames[query->frame_count++] = frame;
}

/* A line record is of the innermost call. Each other level has its line from the call inside it. */
static void describe_function(struct inquiry *inquiry, struct source_query *query,
                              const struct record *record, const struct function *function)
{
    uint32_t offset = (uint32_t)(query->link_address - record->start), depth = 0;
    while (query->wants_functions && depth < query->capacity &&
           us_range_at(&function->code, depth + 1, offset))
        depth++;
    bool is_cut = depth == query->capacity;
    const struct code_range *place = us_range_at(&function->code, is_cut ? depth : 0, offset);
    for (depth -= is_cut; depth; depth--) {
        const struct code_range *call = us_range_at(&function->code, depth, offset);
        struct record origin;
        int32_t file;
        bool is_named = find_origin(inquiry->source->file, call, &origin, &file);
        add_frame(inquiry, query, is_named ? name_in(inquiry, RECORD_ORIGIN, &origin) : NULL, place,
                  file);
        place = call;
    }
    const char *name = query->wants_functions ? name_in(inquiry, RECORD_FUNCTION, record) : NULL;
    if (name || place || query->frame_count)
        add_frame(inquiry, query, name, place, function->file);
}

static unspool_miss describe(void *state, struct source_query *query)
{
    struct inquiry inquiry = {state, false};
    struct record record;
    if (!us_find_record(inquiry.source->file, RECORD_FUNCTION, query->link_address, &record))
        return UNSPOOL_MISS_NO_DEBUG_INFO;
    const struct function *function = function_of(&inquiry, &record);
    if (function)
        describe_function(&inquiry, query, &record, function);
    if (!function || inquiry.lacks_memory)
        return UNSPOOL_MISS_NO_MEMORY;
    if (query->frame_count && (!query->wants_lines || query->frames[0].file))
        return UNSPOOL_MISS_NONE;
    return function->code.bad_count ? UNSPOOL_MISS_DAMAGED : UNSPOOL_MISS_NO_DEBUG_INFO;
}

static const char *find_symbol(void *state, uint64_t link_address, uint64_t *start)
{
    struct inquiry inquiry = {state, false};
    struct breakpad_file *file = inquiry.source->file;
    struct record record;
    if (!us_find_symbol_record(file, link_address, &record))
        return NULL;
    *start = record.start;
    const char *name =
        name_in(&inquiry, record.end > record.start ? RECORD_FUNCTION : RECORD_PUBLIC, &record);
    if (inquiry.lacks_memory)
        us_object_lacks_memory(file->object, "its symbols");
    return name;
}

static void close_source(void *state)
{
    struct breakpad_source *source = state;
    for (size_t kind = 0; kind < COUNT_OF(source->strings); kind++)
        free((void *)source->strings[kind]);
    free((void *)source->functions);
    pthread_mutex_destroy(&source->lock);
    us_arena_free(&source->arena);
    free(source);
}

static unspool_miss open_source(unspool_module *module, struct names *names,
                                struct heap_count *heap_size, void **state)
{
    struct breakpad_file *file = us_module_breakpad(module);
    if (!file)
        return UNSPOOL_MISS_NO_DEBUG_INFO;
    const struct breakpad_index *index = us_breakpad_index(file);
    struct breakpad_source *source = calloc(1, sizeof *source);
    if (!source)
        return UNSPOOL_MISS_NO_MEMORY;
    source->file = file;
    source->names = names;
    source->heap_size = heap_size;
    pthread_mutex_init(&source->lock, NULL);
    size_t slot_count = index->records[RECORD_FUNCTION].count + 1;
    source->functions = calloc(slot_count, sizeof *source->functions);
    bool has_memory = source->functions != NULL;
    for (size_t kind = 0; kind < COUNT_OF(source->strings); kind++) {
        source->strings[kind] = calloc(index->records[kind].count + 1, sizeof **source->strings);
        has_memory &= source->strings[kind] != NULL;
        slot_count += index->records[kind].count + 1;
    }
    if (!has_memory) {
        close_source(source);
        return UNSPOOL_MISS_NO_MEMORY;
    }
    heap_count_add(heap_size, sizeof *source + slot_count * sizeof(void *));
    *state = source;
    return UNSPOOL_MISS_NONE;
}

const struct debug_source us_breakpad_source = {
    .open = open_source, .describe = describe, .close = close_source, .find_symbol = find_symbol};
