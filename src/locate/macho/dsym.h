/* Where dSYM bundles are kept. */
#ifndef UNSPOOL_LOCATE_MACHO_DSYM_H
#define UNSPOOL_LOCATE_MACHO_DSYM_H

#include "locate/locator.h"

/* By the search's build id. `folder` really holds the binary, and may be NULL. */
void us_search_for_dsym(struct search *search, const char *binary_name, const char *folder);

#endif
