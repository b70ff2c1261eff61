/*
 * The programs of frame data: assignments in postfix, as in "$T0 $ebp = $eip $T0 4 + ^ =". They are
 * run on symbols, not numbers, which makes a row of them.
 */
#ifndef UNSPOOL_UNWIND_TABLES_PDB_PROGRAM_H
#define UNSPOOL_UNWIND_TABLES_PDB_PROGRAM_H

#include "unwind/row.h"

enum {
    LONGEST_FRAME_PROGRAM = 1024,
};

/* In bytes. */
struct frame_sizes {
    uint32_t locals, saved_registers, parameters;
};

/* Sets the row's rules. Returns false unless the program says where the return address is. */
bool us_run_frame_program(struct bytes program, struct frame_sizes sizes, struct row *row);

#endif
