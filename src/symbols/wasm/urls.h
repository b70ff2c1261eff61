/* The URLs by which a module names its other files. Nothing is fetched. */
#ifndef UNSPOOL_SYMBOLS_WASM_URLS_H
#define UNSPOOL_SYMBOLS_WASM_URLS_H

#include "base/text.h"

/* A server's path is taken as a relative one. */
void us_add_path_of_url(struct text *path, struct bytes url);

#endif
