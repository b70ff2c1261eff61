/* A kind of debug info. To add one, write a `struct debug_source` and list it in symbolizer.c. */
#ifndef UNSPOOL_SYMBOLS_SOURCE_H
#define UNSPOOL_SYMBOLS_SOURCE_H

#include "object/module.h"
#include "symbols/names.h"

/* Where a source's last answer lay, so that the next search can start there. Zero at first. */
struct source_position {
    size_t unit, sequence, row, function, scope, wasm_body;
};

struct source_query {
    uint64_t link_address;
    bool wants_lines;
    bool wants_functions; /* Without this, the answer is the innermost location alone. */
    struct source_position *position;

    /* The answer, innermost first. A chain longer than `capacity` loses its innermost levels. */
    unspool_source_frame *frames;
    size_t capacity; /* At least 1. */
    size_t frame_count;
    /* The outermost function's name lacks its namespace and parameters, which a symbol has. */
    bool prefers_symbol;
};

struct debug_source {
    /*
     * Called once, when first needed. Leaves `*state` NULL, and says why, if the module has no such
     * debug info. `names` demangles, and `heap_size` is for counting what the state holds as it
     * grows. Both outlive the state.
     */
    unspool_miss (*open)(unspool_module *module, struct names *names, struct heap_count *heap_size,
                         void **state);
    /* Thread-safe. With no frames in the answer, the next source is asked. */
    unspool_miss (*describe)(void *state, struct source_query *query);
    void (*close)(void *state);
    /* Optional. Unpacks what `describe` will need, on another thread than `open`. */
    void (*read_ahead)(unspool_module *module);
    /* Optional, for symbols that the module's index lacks. Gives a readable name, or NULL. */
    const char *(*find_symbol)(void *state, uint64_t link_address, uint64_t *start);
};

extern const struct debug_source us_breakpad_source, us_dwarf_source, us_go_source, us_pdb_source,
    us_wasm_source;

#endif
