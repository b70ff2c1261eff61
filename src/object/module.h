/* A binary and the other files that describe it, each opened on first use. Thread-safe. */
#ifndef UNSPOOL_OBJECT_MODULE_H
#define UNSPOOL_OBJECT_MODULE_H

#include "object/finder.h"
#include "object/symbol_index.h"

/* What a higher layer has worked out about a module, kept until it is trimmed or closed. */
struct attachment {
    struct once made;
    void *data;
    void (*release)(void *data);
};

struct unspool_module {
    atomic_size_t holders;
    uint64_t stamp; /* From us_new_stamp(). */
    struct object *binary;
    const struct finder *finder; /* May be NULL. */

    struct once debug_sought;
    struct object *debug;
    unspool_status debug_status; /* Why `debug` is NULL. */

    struct once mini_debug_sought;
    struct object *mini_debug;

    struct once symbols_indexed;
    struct symbol_index symbols;

    struct attachment unwind_tables;
    struct heap_count index_size; /* Of the symbol index and the attachments. */
};

/* Takes over `binary`, even on failure. Passes a NULL one through. */
unspool_module *us_module_new(struct object *binary, const struct finder *finder,
                              unspool_error *error);

/* Adds a holder, for unspool_module_close() to drop. Accepts NULL. */
unspool_module *us_module_hold(unspool_module *module);

/*
 * The bytes of heap that the module holds: its binary and debug file, their decompressed sections,
 * and the indexes of symbols and unwind tables. A few atomic loads. The further files that DWARF
 * leads to (.dwo, .dwp, dwz) belong to the symbolizer, and count there.
 */
size_t us_module_size(const unspool_module *module);

/*
 * Frees what was built or opened on first use, to be built again when it is next needed. The binary
 * stays mapped, as its file may be gone. The module gets a new stamp, because rows that walkers
 * have cached may point into what is freed. It must have no symbolizer, and no other thread may
 * use it meanwhile, not even to ask its size.
 */
void us_module_trim(unspool_module *module);

/* The separate debug file, or NULL. */
struct object *us_module_debug_file(unspool_module *module);

/* The object inside .gnu_debugdata, or NULL. */
struct object *us_module_mini_debug(unspool_module *module);

/* The symbols of the binary, its debug file and its MiniDebugInfo together. */
const struct symbol_index *us_module_symbols(unspool_module *module);

#endif
