/* Follows registers and stack slots along one path, in terms of the registers at its start. */
#ifndef UNSPOOL_UNWIND_ANALYSIS_TRACKER_H
#define UNSPOOL_UNWIND_ANALYSIS_TRACKER_H

#include "unwind/arch/arch.h"

enum {
    MOST_TRACKED_SLOTS = 40, /* A prologue's come first, so later ones can be dropped. */
};

/* Beside the registers, values can count from these. */
enum {
    BASE_REALIGNED = 60, /* What sp became when it first changed by an unknown amount. */
    BASE_SAVED_SP = 61,  /* What lay in the slot that sp was first loaded from. */
};

/* base + offset, or what lay at that address when the path began. */
struct value {
    uint8_t base; /* REGISTER_ZERO for a constant. */
    bool is_loaded;
    int32_t offset;
};

struct tracker {
    const struct arch *arch;
    struct value registers[ROW_REGISTERS];
    struct {
        struct value address, value;
    } slots[MOST_TRACKED_SLOTS];
    size_t slot_count;
    struct value sp_at_call; /* The highest at any. */
    struct value saved_sp;   /* Which slot BASE_SAVED_SP is, if `is_loaded`. */
    bool has_realigned, has_called;
    bool has_just_popped; /* A saved register, with no call or branch since. */
    bool has_made_frame;  /* fp has been set from sp. */
};

void us_tracker_begin(struct tracker *tracker, const struct arch *arch);
void us_tracker_apply(struct tracker *tracker, const struct instruction *instruction);

/* The row at the end of a path from the function's entry. `pushed` bytes lay above its sp there. */
bool us_row_after_entry(const struct tracker *tracker, int32_t pushed, struct row *row);

/* Whether sp is where it was at a call. A return there belongs to the function after that call. */
bool us_tracker_is_as_at_call(const struct tracker *tracker);

/* The rule that gives register `number` this value. */
struct rule us_rule_of_value(struct value value, unsigned number, struct value cfa);

/* The row at the start of a path that ends in a return. */
bool us_row_before_return(const struct tracker *tracker, struct row *row);

/* The same for one that ends in a call, at which a table's row holds. */
bool us_row_before_call(const struct tracker *tracker, const struct row *at_call, struct row *row);

/* Whether a register that belongs to the caller has been put on the stack. */
bool us_tracker_has_saved(const struct tracker *tracker);

/* A register that holds what this one did at the start, a preserved one if any does. Or none. */
unsigned us_tracker_holder_of(const struct tracker *tracker, unsigned number);

#endif
