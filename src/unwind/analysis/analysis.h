/*
 * A rule for code that has no table, found by reading its instructions.
 *
 * Where the function's start is known, a path from there to the address shows what has been pushed.
 * Otherwise a path from the address to a return shows what will be popped. Either way the code is
 * decoded forward, along branches, so that data and operands are never taken for instructions.
 */
#ifndef UNSPOOL_UNWIND_ANALYSIS_ANALYSIS_H
#define UNSPOOL_UNWIND_ANALYSIS_ANALYSIS_H

#include "unwind/analysis/callees.h"

enum {
    MOST_BLOCKS = 320,
};

/* A run of instructions that ends with the first one that may not go on to the next. */
struct code_block {
    int32_t offset; /* From the search's origin. */
    uint16_t parent;
    uint8_t doubt;
    bool is_explored : 1;
    bool follows_call : 1; /* On the path to it, with the link register not set since. */
};

struct analysis_room {
    struct code_block blocks[MOST_BLOCKS];
    struct tracker tracker;
    struct callee_reader callees; /* The caller sets it if the binary's callees pop. */
};

/*
 * Fills in a row that has only its addresses so far, and the function's bounds if a table gave
 * them. Allocates nothing. Thread-safe.
 */
bool us_analyse(unspool_module *module, const struct arch *arch, uint64_t link_address,
                unspool_address_kind kind, struct analysis_room *room, struct row *row);

/*
 * The same for a pc in code that keeps frame pointers, if the instructions from there on show that
 * its frame is yet to be made, or is being taken down.
 */
bool us_analyse_frame_edge(const struct arch *arch, struct bytes code, struct tracker *tracker,
                           struct row *row);

#endif
