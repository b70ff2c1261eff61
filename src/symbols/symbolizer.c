#include "symbols/symbolizer.h"

#include <stdlib.h>

#include "base/jobs.h"
#include "object/thunks.h"
#include "symbols/symbol_extents.h"
#include "symbols/symbol_names.h"

/* In order of preference. */
static const struct debug_source *const sources[SOURCE_COUNT] = {
    &us_dwarf_source,    &us_go_source,
#if UNSPOOL_WITH_PE
    &us_pdb_source,
#endif
#if UNSPOOL_WITH_BREAKPAD
    &us_breakpad_source,
#endif
#if UNSPOOL_WITH_WASM
    &us_wasm_source,
#endif
};

unspool_symbolizer *unspool_symbolizer_new(unspool_module *module,
                                           const unspool_symbolizer_options *given,
                                           unspool_error *error)
{
    unspool_symbolizer_options options;
    if (!us_read_options(&options, sizeof options, given, error))
        return NULL;
    if (!module) {
        us_fail(error, UNSPOOL_ERROR_ARGUMENT, "a symbolizer needs a module");
        return NULL;
    }
    unspool_symbolizer *symbolizer = calloc(1, sizeof *symbolizer);
    if (!symbolizer) {
        us_fail_memory(error);
        return NULL;
    }
    symbolizer->module = us_module_hold(module);
    symbolizer->jobs = us_count_jobs(options.jobs);
    us_names_init(&symbolizer->names, options.demangle, options.demangle_context,
                  module->binary->warner);
    symbolizer->names.c_like.module = module;
    return symbolizer;
}

void unspool_symbolizer_free(unspool_symbolizer *symbolizer)
{
    if (!symbolizer)
        return;
    for (size_t i = 0; i < COUNT_OF(sources); i++) {
        if (symbolizer->sources[i].state)
            sources[i]->close(symbolizer->sources[i].state);
    }
    free(symbolizer->symbol_names);
    us_names_free(&symbolizer->names);
    unspool_module_close(symbolizer->module);
    free(symbolizer);
}

size_t us_symbolizer_size(const unspool_symbolizer *symbolizer)
{
    return sizeof *symbolizer + heap_count_get(&symbolizer->sources_size) +
           heap_count_get(&symbolizer->names.heap_size);
}

void us_symbolizer_read_ahead(unspool_symbolizer *symbolizer, unsigned want)
{
    for (size_t i = 0;
         (want & (UNSPOOL_WANT_LINES | UNSPOOL_WANT_FUNCTIONS)) && i < COUNT_OF(sources); i++) {
        if (sources[i]->read_ahead && !once_is_done(&symbolizer->sources[i].opened))
            sources[i]->read_ahead(symbolizer->module);
    }
    if (want & (UNSPOOL_WANT_SYMBOL | UNSPOOL_WANT_FUNCTIONS))
        us_module_symbols(symbolizer->module);
}

/* Returns false if there is no name. */
static bool take_name(unspool_symbol_cursor *cursor, const char *name, uint64_t start)
{
    cursor->symbol_name = name;
    cursor->symbol_address = start;
    return name != NULL;
}

static bool find_thunk(unspool_symbol_cursor *cursor, uint64_t link_address)
{
    unspool_symbolizer *symbolizer = cursor->symbolizer;
    uint64_t start = 0;
    const char *name = us_thunk_name(symbolizer->module, &symbolizer->names, link_address, &start);
    return take_name(cursor, name, start);
}

static const struct opened_source *open_source(unspool_symbolizer *symbolizer, size_t index)
{
    struct opened_source *source = &symbolizer->sources[index];
    if (once_begin(&source->opened)) {
        source->miss = sources[index]->open(symbolizer->module, &symbolizer->names,
                                            &symbolizer->sources_size, &source->state);
        us_once_end(&source->opened);
    }
    return source;
}

static bool find_symbol_in_sources(unspool_symbol_cursor *cursor, uint64_t link_address)
{
    for (size_t i = 0; i < COUNT_OF(sources); i++) {
        void *state = sources[i]->find_symbol ? open_source(cursor->symbolizer, i)->state : NULL;
        uint64_t start = 0;
        const char *name = state ? sources[i]->find_symbol(state, link_address, &start) : NULL;
        if (take_name(cursor, name, start))
            return true;
    }
    return false;
}

/* Keeps each symbol's readable name, which spares later addresses in it a lock and a search. */
static const char *name_of_symbol(unspool_symbolizer *symbolizer, const struct symbol *symbol)
{
    unspool_module *module = symbolizer->module;
    const struct symbol_list *list = &us_module_symbols(module)->list;
    if (once_begin(&symbolizer->has_symbol_names)) {
        symbolizer->symbol_names = calloc(list->symbols.count, sizeof *symbolizer->symbol_names);
        if (symbolizer->symbol_names)
            heap_count_add(&symbolizer->sources_size, list->symbols.count * sizeof(const char *));
        us_once_end(&symbolizer->has_symbol_names);
    }
    _Atomic(const char *) *kept =
        symbolizer->symbol_names ? &symbolizer->symbol_names[symbol - list->symbols.items] : NULL;
    const char *name = kept ? atomic_load_explicit(kept, memory_order_acquire) : NULL;
    if (name || !*symbol->name)
        return name;
    name = us_symbol_name(module, &symbolizer->names, symbol);
    if (kept)
        atomic_store_explicit(kept, name, memory_order_release);
    return name;
}

static bool take_symbol(unspool_symbol_cursor *cursor, const struct symbol *symbol)
{
    return take_name(cursor, name_of_symbol(cursor->symbolizer, symbol), symbol->link_address);
}

static bool find_symbol(unspool_symbol_cursor *cursor, uint64_t link_address)
{
    unspool_module *module = cursor->symbolizer->module;
    const struct symbol *symbol = us_symbol_at(us_module_symbols(module), link_address);
    if ((symbol && symbol->is_sized && take_symbol(cursor, symbol)) ||
        find_symbol_in_sources(cursor, link_address))
        return true;
    /* A symbol with no size may reach over a thunk that follows its code. */
    bool is_named = symbol && *symbol->name;
    if (has_thunks(module->binary) && !(is_named && us_thunk_target_name(symbol).size) &&
        find_thunk(cursor, link_address))
        return true;
    return is_named && us_symbol_extends_to(module, symbol, link_address) &&
           take_symbol(cursor, symbol);
}

/* Takes the first answer. If there is none, gives the first reason that says more than "none". */
static unspool_miss ask_sources(unspool_symbol_cursor *cursor, struct source_query *query)
{
    unspool_symbolizer *symbolizer = cursor->symbolizer;
    unspool_miss reason = UNSPOOL_MISS_NO_DEBUG_INFO;
    for (size_t i = 0; i < COUNT_OF(sources); i++) {
        const struct opened_source *source = open_source(symbolizer, i);
        query->position = &cursor->positions[i];
        unspool_miss miss =
            source->state ? sources[i]->describe(source->state, query) : source->miss;
        if (miss == UNSPOOL_MISS_NO_MEMORY &&
            !atomic_exchange(&symbolizer->has_lacked_memory, true))
            us_object_lacks_memory(symbolizer->module->binary, "its debug info");
        if (query->frame_count)
            return miss;
        if (reason == UNSPOOL_MISS_NO_DEBUG_INFO)
            reason = miss;
    }
    return reason;
}

static void name_outermost_frame(unspool_symbol_cursor *cursor, struct source_query *query)
{
    size_t last = query->frame_count ? query->frame_count - 1 : 0;
    bool is_named = query->frame_count && query->frames[last].function && !query->prefers_symbol;
    if (is_named || !find_symbol(cursor, query->link_address))
        return;
    if (!query->frame_count)
        query->frames[query->frame_count++] = (unspool_source_frame){0};
    query->frames[last].function = cursor->symbol_name;
}

void unspool_symbol_cursor_seek(unspool_symbol_cursor *cursor, uint64_t link_address, unsigned want,
                                unspool_source_frame *frames, size_t capacity,
                                unspool_source_info *info)
{
    const struct object *binary = cursor->symbolizer->module->binary;
    struct source_query query = {
        .link_address = link_address,
        .wants_lines = want & UNSPOOL_WANT_LINES,
        .wants_functions = want & UNSPOOL_WANT_FUNCTIONS,
        .frames = frames,
        .capacity = capacity,
    };
    *info = (unspool_source_info){.frames = frames};
    if (!us_object_is_code(binary, link_address)) {
        info->miss = UNSPOOL_MISS_NOT_CODE;
        return;
    }

    if (capacity && (query.wants_lines || query.wants_functions)) {
        info->miss = ask_sources(cursor, &query);
        if (query.wants_functions)
            name_outermost_frame(cursor, &query);
        info->frame_count = query.frame_count;
    }
    if (!(want & UNSPOOL_WANT_SYMBOL))
        return;
    if (find_symbol(cursor, link_address)) {
        info->symbol = cursor->symbol_name;
        info->symbol_address = cursor->symbol_address;
    } else if (!info->miss) {
        info->miss = UNSPOOL_MISS_NO_DEBUG_INFO;
    }
}

unspool_symbol_cursor *unspool_symbol_cursor_new(unspool_symbolizer *symbolizer,
                                                 unspool_error *error)
{
    unspool_symbol_cursor *cursor = calloc(1, sizeof *cursor);
    if (cursor)
        cursor->symbolizer = symbolizer;
    else
        us_fail_memory(error);
    return cursor;
}

void unspool_symbol_cursor_free(unspool_symbol_cursor *cursor)
{
    free(cursor);
}

void unspool_symbolize(unspool_symbolizer *symbolizer, uint64_t link_address, unsigned want,
                       unspool_source_frame *frames, size_t capacity, unspool_source_info *info)
{
    unspool_symbol_cursor cursor = {.symbolizer = symbolizer};
    unspool_symbol_cursor_seek(&cursor, link_address, want, frames, capacity, info);
}
