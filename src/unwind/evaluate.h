/* The full tier: applying any row, with all the registers that are known. */
#ifndef UNSPOOL_UNWIND_EVALUATE_H
#define UNSPOOL_UNWIND_EVALUATE_H

#include "unwind/arch/arch.h"

enum evaluation {
    EVALUATED,
    EVALUATION_NEEDS_REGISTER,
    EVALUATION_NEEDS_MEMORY,
    EVALUATION_NEEDS_RED_ZONE, /* The bytes just below sp, which no copy of a stack holds. */
    EVALUATION_NEEDS_OTHER_STACK,
    EVALUATION_DAMAGED,
    EVALUATION_AT_ROOT,
};

/* What rules can see of a frame. */
struct frame_view {
    const struct arch *arch;
    const unspool_snapshot *snapshot;
    const unspool_registers *registers;
    uint64_t load_bias; /* Run-time minus link-time addresses. */
};

static inline bool register_is_known(const unspool_registers *registers, uint64_t number)
{
    return number < UNSPOOL_REGISTER_COUNT && (registers->known >> number & 1);
}

static inline void register_set(unspool_registers *registers, unsigned number, uint64_t value)
{
    registers->known |= UINT64_C(1) << number;
    registers->value[number] = value;
}

static inline void register_forget(unspool_registers *registers, unsigned number)
{
    registers->known &= ~(UINT64_C(1) << number);
}

/* Reads 1 to 8 bytes from the stack copy, or else through the snapshot's callback. */
static inline bool snapshot_read(const unspool_snapshot *snapshot, uint64_t runtime_address,
                                 size_t size, uint64_t *value)
{
    struct bytes stack = {snapshot->stack, snapshot->stack_size};
    struct cursor cursor = cursor_at(stack, runtime_address - snapshot->stack_address);
    *value = cursor_uint(&cursor, size);
    return !cursor.failed ||
           (snapshot->read && snapshot->read(snapshot->read_context, runtime_address, value, size));
}

/* What a rule needs, when this address could not be read. */
static inline enum evaluation need_of_address(const struct frame_view *frame, uint64_t address)
{
    enum {
        RED_ZONE_SIZE = 128
    };
    uint64_t below_copy = frame->snapshot->stack_address - address;
    return frame->snapshot->stack_size && below_copy - 1 < RED_ZONE_SIZE ? EVALUATION_NEEDS_RED_ZONE
                                                                         : EVALUATION_NEEDS_MEMORY;
}

/* Runs a DWARF expression that is prefixed by its length. `initial` may be NULL. */
enum evaluation us_evaluate_expression(const struct frame_view *frame, struct cursor expression,
                                       const uint64_t *initial, uint64_t *result);

/*
 * Works out the caller's registers. Success means that its pc and sp are known; any other register
 * may not be.
 */
enum evaluation us_evaluate_row(const struct frame_view *frame, const struct row *row,
                                unspool_registers *caller);

#endif
