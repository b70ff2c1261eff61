/*
 * Code that a runtime has described to Windows. Nothing tells us when such a table goes, so each
 * lookup asks again, and each view has a stamp that no cache has seen.
 */
#ifndef UNSPOOL_SELF_WINDOWS_FUNCTION_TABLES_H
#define UNSPOOL_SELF_WINDOWS_FUNCTION_TABLES_H

#include "self/memory.h"
#include "unwind/generated.h"
#include "unwind/space.h"

/* Room for a view, which lasts until the next. */
struct table_code {
    struct region region;
    struct generated_code code;
    struct pe_image image;
    struct pe_function function;
    struct window readable; /* What was probed last. */
};

/*
 * The function at an address, with the names of `registered` if that is not NULL. Gives NULL if no
 * table has it. Takes a lock of the system's, and may call a runtime's callback.
 */
const struct region *us_view_table_code(struct table_code *room, const struct region *registered,
                                        uint64_t address);

/* Code with no entry, which may be a leaf function: those need none. */
const struct region *us_view_unknown_code(struct table_code *room);

#endif
