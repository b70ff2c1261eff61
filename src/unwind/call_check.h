/* Checking against the code whether one frame can have called another. */
#ifndef UNSPOOL_UNWIND_CALL_CHECK_H
#define UNSPOOL_UNWIND_CALL_CHECK_H

#include "unwind/cache.h"

/* A process's code. All addresses here are run-time ones. */
struct code_view {
    const unspool_space *space;
    const struct arch *arch;
    struct rule_cache *rules;
};

enum verdict {
    NO,
    MAYBE, /* A call or jump through a pointer is in the way, or the code is unknown. */
    YES,
};

/* `instruction` holds the one before, or zeros. Returns the size, or 0 if the code is unknown. */
uint8_t us_decode_at(const struct code_view *view, uint64_t address,
                     struct instruction *instruction);

/* The start of the function that holds an address, or 0 if no table says. */
uint64_t us_function_start(const struct code_view *view, uint64_t address);

/*
 * Whether a call ends at `return_address`, and its target is or jumps to `callee`. That is the
 * start of a function, or any instruction of one that has no table.
 */
enum verdict us_check_call(const struct code_view *view, uint64_t return_address, uint64_t callee);

#endif
