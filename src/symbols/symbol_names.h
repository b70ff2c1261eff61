/* The readable name of a symbol: the best of its aliases, or for a stub, that of its target. */
#ifndef UNSPOOL_SYMBOLS_SYMBOL_NAMES_H
#define UNSPOOL_SYMBOLS_SYMBOL_NAMES_H

#include "object/module.h"
#include "symbols/names.h"

const char *us_symbol_name(unspool_module *module, struct names *names,
                           const struct symbol *symbol);

/*
 * The name of a thunk that has no symbol, as "TARGET@thunk", and where it starts. NULL if no thunk
 * covers the address, or its target has no name.
 */
const char *us_thunk_name(unspool_module *module, struct names *names, uint64_t link_address,
                          uint64_t *start);

#endif
