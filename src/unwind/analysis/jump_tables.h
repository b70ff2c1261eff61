/* The tables of whole addresses that a switch jumps through in 32-bit Windows. */
#ifndef UNSPOOL_UNWIND_ANALYSIS_JUMP_TABLES_H
#define UNSPOOL_UNWIND_ANALYSIS_JUMP_TABLES_H

#include "object/module.h"
#include "unwind/arch/instruction.h"

enum {
    FEWEST_CASES = 3, /* That a compiler makes a table for. */
};

/* 0 if the jump has no table, or this entry does not lead to code. */
uint64_t us_case_of_switch(const struct object *binary, const struct instruction *jump,
                           unsigned index);

/* `function` is the symbol that covers the jump, or NULL. */
unsigned us_count_cases(const struct object *binary, const struct instruction *jump,
                        const struct symbol *function);

#endif
