/* A symbol with no size must not name the stripped functions that follow it. */
#ifndef UNSPOOL_SYMBOLS_SYMBOL_EXTENTS_H
#define UNSPOOL_SYMBOLS_SYMBOL_EXTENTS_H

#include "object/module.h"

/* Whether the symbol that us_symbol_at() gave for an address is the function there. Thread-safe. */
bool us_symbol_extends_to(unspool_module *module, const struct symbol *symbol,
                          uint64_t link_address);

#endif
