/*
 * Mach-O's __unwind_info, as <mach-o/compact_unwind_encoding.h> defines it: one word for each
 * function, which describes its body. Neighbours with the same word share an entry.
 */
#ifndef UNSPOOL_UNWIND_TABLES_COMPACT_COMPACT_H
#define UNSPOOL_UNWIND_TABLES_COMPACT_COMPACT_H

#include "unwind/tables/table.h"

struct compact_entry {
    uint64_t start, end; /* Link-time addresses. */
    uint32_t encoding;
};

/* Whether the entry gives only the offset of an FDE in __eh_frame, and which. */
bool us_compact_points_to_fde(const struct object *binary, uint32_t encoding, uint32_t *offset);

/* The row of any other entry. */
enum lookup us_compact_row(const struct object *binary, const struct compact_entry *entry,
                           struct row *row);

#endif
