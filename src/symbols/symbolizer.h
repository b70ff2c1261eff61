/* A symbolizer's insides. */
#ifndef UNSPOOL_SYMBOLS_SYMBOLIZER_H
#define UNSPOOL_SYMBOLS_SYMBOLIZER_H

#include "symbols/source.h"

enum {
    SOURCE_COUNT = 2 + UNSPOOL_WITH_BREAKPAD + UNSPOOL_WITH_PE + UNSPOOL_WITH_WASM,
};

struct opened_source {
    struct once opened;
    void *state;
    unspool_miss miss; /* Why `state` is NULL. */
};

struct unspool_symbolizer {
    unspool_module *module;
    struct names names;
    struct once has_symbol_names;
    _Atomic(const char *) *symbol_names; /* Those found so far, in the index's order; or NULL. */
    struct heap_count sources_size;
    size_t jobs;
    atomic_bool has_lacked_memory;
    struct opened_source sources[SOURCE_COUNT];
};

struct unspool_symbol_cursor {
    unspool_symbolizer *symbolizer;
    struct source_position positions[SOURCE_COUNT];
    /* The last symbol that was found. */
    const char *symbol_name;
    uint64_t symbol_address;
};

/*
 * The bytes of heap that the symbolizer holds, without its module: decoded debug info, the further
 * files that it leads to, and demangled names. Thread-safe; a few atomic loads.
 */
size_t us_symbolizer_size(const unspool_symbolizer *symbolizer);

/* Work for a thread that would otherwise wait while another opens the debug info. */
void us_symbolizer_read_ahead(unspool_symbolizer *symbolizer, unsigned want);

#endif
