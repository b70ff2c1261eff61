/* Rules for 32-bit Windows from a symbol file's STACK WIN records, which copy a PDB's. */
#ifndef UNSPOOL_UNWIND_TABLES_BREAKPAD_STACK_WIN_H
#define UNSPOOL_UNWIND_TABLES_BREAKPAD_STACK_WIN_H

#include "object/breakpad/breakpad.h"

/* The bytes of arguments that are pushed for the function at a link-time address, or 0. */
uint32_t us_parameter_size_at(struct breakpad_file *file, uint64_t link_address);

#endif
