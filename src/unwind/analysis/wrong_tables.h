/*
 * Checks a DWARF entry against its code. Hand-written entries may cover helpers that have another
 * frame or leave pushes out, and the entry of an outlined epilogue says that it has no frame.
 */
#ifndef UNSPOOL_UNWIND_ANALYSIS_WRONG_TABLES_H
#define UNSPOOL_UNWIND_ANALYSIS_WRONG_TABLES_H

#include "unwind/analysis/analysis.h"

/* Whether a row is of a kind that is often wrong at a pc. It costs no reading of code. */
bool us_is_doubtful(const struct arch *arch, const struct row *row);

/* Whether a row says that lr is unchanged at a call, as around one to outlined code. */
bool us_misses_saved_link(const unspool_module *module, const struct arch *arch,
                          uint64_t link_address, unspool_address_kind kind, const struct row *row);

/*
 * Fills in `better` and returns true if the way from an address to a return contradicts the
 * table's row. Only if that row is `proven_wrong` may the way be long or pass calls.
 */
bool us_overrule_table(unspool_module *module, const struct arch *arch, uint64_t link_address,
                       unspool_address_kind kind, const struct row *row, bool proven_wrong,
                       struct analysis_room *room, struct row *better);

#endif
