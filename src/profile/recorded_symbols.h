/* Symbols that a source brings with it, for binaries that may exist only on the recorded device. */
#ifndef UNSPOOL_PROFILE_RECORDED_SYMBOLS_H
#define UNSPOOL_PROFILE_RECORDED_SYMBOLS_H

#include "base/sort.h"

struct recorded_symbol {
    uint64_t address;
    const char *name; /* Not demangled. */
    uint32_t size;
};

/* A view of an array that the source owns. A zeroed one is empty. */
struct recorded_symbols {
    const struct recorded_symbol *items; /* Sorted by address. */
    size_t count;
    uint64_t bias; /* A symbol's address minus the `file_offset` of a location at its start. */
};

/* The symbol that holds a location's `file_offset`, or NULL. */
static inline const struct recorded_symbol *
recorded_symbol_at(const struct recorded_symbols *symbols, uint64_t file_offset)
{
    uint64_t address = file_offset + symbols->bias;
    size_t count =
        count_keys_up_to(symbols->items, symbols->count, sizeof *symbols->items, address);
    const struct recorded_symbol *symbol = count ? &symbols->items[count - 1] : NULL;
    return symbol && address - symbol->address < symbol->size ? symbol : NULL;
}

#endif
