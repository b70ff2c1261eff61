/* Which rule holds in macOS's code, whose tables describe only the bodies of functions. */
#ifndef UNSPOOL_UNWIND_MACHO_MACHO_H
#define UNSPOOL_UNWIND_MACHO_MACHO_H

#include "unwind/analysis/paths.h"
#include "unwind/lookup.h"

/* ---- edges.c ---- */

/*
 * Fills in a row that has only its addresses so far, for a pc that may be outside its function's
 * body. `body` is the table's row, if there is one. Returns false if that is as good, or if the
 * instructions do not tell.
 */
bool us_analyse_edges(struct path_search *search, uint64_t pc, const struct row *body,
                      struct row *row);

/* Fills in the row if the paths from the start and to a return agree on another CFA than this. */
bool us_overrule_stack_depth(struct path_search *search, uint64_t link_address,
                             unspool_address_kind kind, struct rule doubted, struct row *row);

/* Takes the tracker from the start of a function to an address in it. */
bool us_follow_from_start(struct path_search *search, uint64_t link_address,
                          unspool_address_kind kind);

#endif
