/* Which rule holds at an address of a module. The source is chosen for each address. */
#ifndef UNSPOOL_UNWIND_LOOKUP_H
#define UNSPOOL_UNWIND_LOOKUP_H

#include "unwind/tables/table.h"

/* For a return address, pass the address itself. Thread-safe. */
enum lookup us_find_row(unspool_module *module, uint64_t link_address, unspool_address_kind kind,
                        struct row *row);

/* The same, from tables alone, for the address of an instruction. */
enum lookup us_find_table_row(unspool_module *module, uint64_t link_address, struct row *row);

/* Every row of every table. Thread-safe. */
void us_each_row(unspool_module *module, row_fn *visit, void *context);

#endif
