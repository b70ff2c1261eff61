/* Rules from Windows' function tables. These need no module, and neither allocate nor lock. */
#ifndef UNSPOOL_UNWIND_TABLES_PDATA_PDATA_H
#define UNSPOOL_UNWIND_TABLES_PDATA_PDATA_H

#include "object/pe/functions.h"
#include "unwind/tables/table.h"

/*
 * The row at an RVA, given the entry that covers it. For a return address, pass the address itself
 * and the entry for the byte before it. On x86-64 a pc needs the code too, and the image's table,
 * if there is one, says what a jump out of the entry leads to.
 */
enum lookup us_pdata_row(const struct pe_image *image, struct pe_function function, uint32_t rva,
                         unspool_address_kind kind, struct row *row);

/* The version of an x86-64 entry, or of one that it is chained to, if it is too new; or else 0. */
unsigned us_pdata_unread_version(const struct pe_image *image, struct pe_function function);

/*
 * The row for a pc that no entry covers. Windows takes all such code for a leaf; we do unless the
 * instructions ahead show otherwise.
 */
enum lookup us_pdata_leaf_row(const struct pe_image *image, uint32_t rva, struct row *row);

/* Whichever of the two applies, by the image's table. */
enum lookup us_pdata_find(const struct pe_image *image, uint64_t link_address,
                          unspool_address_kind kind, struct row *row);

/* A table whose code and unwind data lie in the target's memory. */
struct dynamic_table {
    unspool_arch arch;
    uint64_t base;
    struct bytes entries; /* Sorted. */
    unspool_read_fn *read;
    void *context;
};

enum lookup us_pdata_find_dynamic(const struct dynamic_table *table, uint64_t address,
                                  unspool_address_kind kind, struct row *row);

#endif
