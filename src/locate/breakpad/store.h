/* Finding Breakpad's symbol files, which are kept as STORE/NAME/ID/NAME.sym. */
#ifndef UNSPOOL_LOCATE_BREAKPAD_STORE_H
#define UNSPOOL_LOCATE_BREAKPAD_STORE_H

#include "locate/binaries.h"
#include "locate/locator.h"

/* The user's own folders are tried before any server. */
enum symbol_store {
    STORES_LOCAL,
    STORES_REMOTE,
};

/* For a binary that was not found. This and the next make all the checks themselves. */
void us_search_symbol_stores(struct search *search, const struct wanted_binary *wanted,
                             enum symbol_store stores);

/* For a binary that has no debug info. */
void us_search_symbol_stores_for(struct search *search, const struct object *binary,
                                 enum symbol_store stores);

#endif
