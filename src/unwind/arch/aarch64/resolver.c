/*
 * glibc's table for its aarch64 lazy-binding resolver leaves out the two words that the PLT stub
 * pushed. It is known by a link register that is saved above the CFA.
 */
#include "unwind/arch/aarch64/resolver.h"

#include "unwind/lookup.h"

enum {
    INSTRUCTION_SIZE = 4,
    WORD_SIZE = 8,
};

/* The table says where the link register is only after the function's landing pad. */
static void look_past_landing_pad(unspool_module *module, struct row *row)
{
    uint64_t start = row->start;
    bool is_pad = us_find_table_row(module, row->end, row) == LOOKUP_FOUND &&
                  row->function_start == start && row->registers[UNSPOOL_AARCH64_LR].offset > 0;
    if (!is_pad)
        us_find_table_row(module, start, row);
}

void us_aarch64_correct_resolver(unspool_module *module, struct row *row)
{
    if (row->start == row->function_start && row->end == row->start + INSTRUCTION_SIZE)
        look_past_landing_pad(module, row);
    struct rule *link = &row->registers[UNSPOOL_AARCH64_LR];
    if (row->is_signal_frame || link->kind != RULE_AT_CFA || link->offset != WORD_SIZE)
        return;
    row->registers[UNSPOOL_AARCH64_SP] = (struct rule){RULE_IS_CFA, 0, 2 * WORD_SIZE};
    if (row->cfa.offset < 0) /* The two words have been popped. */
        *link = (struct rule){.kind = RULE_UNCHANGED};
}
