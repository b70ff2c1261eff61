/* Both architectures' codes undo a prologue step by step. This turns the steps into a row. */
#ifndef UNSPOOL_UNWIND_TABLES_PDATA_UNDO_H
#define UNSPOOL_UNWIND_TABLES_PDATA_UNDO_H

#include "unwind/arch/arch.h"
#include "unwind/tables/pdata/pdata.h"

/* An address, in terms of the registers as they are now. */
struct place {
    unsigned base; /* May be REGISTER_UNKNOWN. */
    int64_t offset;
};

struct undo {
    const struct arch *arch;
    struct row *row; /* With NULL, only sp is followed. */
    struct place sp; /* After the steps so far. */
    bool is_damaged;
};

/* Forgets all steps so far. */
void us_undo_begin(struct undo *undo);

/* The caller's value of a register lies `offset` bytes above a place. */
void us_undo_restore(struct undo *undo, unsigned number, struct place place, int64_t offset);

/* The system has saved an interrupted pc and sp, so far above the present sp. */
void us_undo_interrupt(struct undo *undo, int64_t pc_offset, int64_t sp_offset);

/* Each takes all the steps for the instruction at an RVA. */
void us_undo_x86_64(struct undo *undo, const struct pe_image *image, struct pe_function function,
                    uint32_t rva, unspool_address_kind kind);
void us_undo_arm64(struct undo *undo, const struct pe_image *image, struct pe_function function,
                   uint32_t rva);

#endif
