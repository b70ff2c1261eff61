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

/* A search's large temporaries. They are kept off the stack, of which a handler has little. */
struct search_scratch {
    struct instruction explored, followed; /* The last of a block. */
    struct row table_row;
};

struct path_search {
    unspool_module *module;
    const struct arch *arch;
    uint64_t origin;
    uint64_t end;          /* Blocks lie from the origin up to this; with 0, anywhere. */
    uint64_t goal;         /* The address to reach; with 0, a return. */
    uint64_t function_end; /* With 0, a path may run into the next function unnoticed. */
    bool is_in_stub;
    bool is_start_guessed;
    bool begins_after_call; /* The origin is a return address. */
    bool must_be_certain;
    bool knows_switches;         /* Only they lead on, but to wherever nothing else does. */
    bool may_have_frame_pointer; /* Then other paths may have moved sp further, by alloca. */
    uint8_t doubt;               /* Of the last block read on the way to a return. */
    unsigned budget;
    uint16_t block_count, latest_switch;
    struct code_block *blocks;
    struct tracker *tracker;
    struct search_scratch *scratch;
    struct callee_reader *callees; /* NULL unless they may pop their arguments. */
};

struct analysis_room {
    struct code_block blocks[MOST_BLOCKS];
    struct tracker tracker;
    struct search_scratch scratch;
    struct path_search search;
    struct callee_reader callees; /* The caller sets it if the binary's callees pop. */
};

/* A search that keeps its temporaries in the room. */
static inline void init_search(struct path_search *search, unspool_module *module,
                               const struct arch *arch, struct analysis_room *room)
{
    *search = (struct path_search){module, arch, .blocks = room->blocks, .tracker = &room->tracker,
                                   .scratch = &room->scratch};
}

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
