/* Symbols by address. Unwinding needs them for function bounds, and symbolizing for names. */
#ifndef UNSPOOL_OBJECT_SYMBOL_INDEX_H
#define UNSPOOL_OBJECT_SYMBOL_INDEX_H

#include "base/buckets.h"
#include "object/object.h"

/* One of the names of an address that can be compared only once they are demangled. */
struct rival {
    uint64_t link_address;
    const char *name;
};

struct symbol_index {
    struct symbol_list list;  /* Sorted, with one symbol an address. */
    VEC(struct rival) rivals; /* Sorted. */
    struct buckets buckets;   /* Of the list. */
};

/* Of two aliases that are otherwise equal: fewer leading underscores, then longer. */
bool us_is_better_name(const char *a, const char *b);

/* Merges the symbols of these files, skipping NULLs. If memory runs out, the index is empty. */
bool us_symbol_index_build(struct symbol_index *index, struct object *const *files, size_t count);

/* The symbol that covers this address, or NULL. */
const struct symbol *us_symbol_at(const struct symbol_index *index, uint64_t link_address);

size_t us_symbol_index_size(const struct symbol_index *index);
void us_symbol_index_free(struct symbol_index *index);

#endif
