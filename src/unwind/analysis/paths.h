/* Finds paths through code, the surest first, for the tracker to follow. */
#ifndef UNSPOOL_UNWIND_ANALYSIS_PATHS_H
#define UNSPOOL_UNWIND_ANALYSIS_PATHS_H

#include "unwind/analysis/analysis.h"

enum {
    MOST_INSTRUCTIONS = 20000,
    MOST_PADDING = 16,
    NO_BLOCK = UINT16_MAX,
    /* The surest path wins. A call may never return, and an indirect jump may go anywhere. */
    DOUBT_OF_CALL = 1,
    DOUBT_OF_INDIRECT = 32,
};

/* The symbol that covers this address, if it is one that is called. */
const struct symbol *us_function_at(const struct path_search *search, uint64_t address);
/*
 * The next function after `previous`, or the first, whose name says that it may own this part.
 * Static functions share names. NULL if there is none, or if the symbol is no part.
 */
const struct symbol *us_next_owner_of_part(const struct path_search *search,
                                           const struct symbol *part,
                                           const struct symbol *previous);

bool us_begins_function(const struct path_search *search, uint64_t address);
bool us_is_past_function(const struct path_search *search, uint64_t return_address);

/*
 * Whether the call before this return address is to a run that the compiler has outlined. Such
 * a call needs no frame: it changes only the link register, which is put back at once.
 */
bool us_follows_outlined_call(const struct path_search *search, uint64_t return_address);

void us_paths_begin(struct path_search *search, uint64_t origin, uint64_t end, uint64_t goal);

/*
 * Reads the surest block that is unexplored, up to the goal or through its last instruction. Gives
 * its index, or NO_BLOCK. `next` is the address reached.
 */
uint16_t us_paths_explore(struct path_search *search, struct instruction *last, uint64_t *next);

void us_paths_add_successors(struct path_search *search, uint16_t index,
                             const struct instruction *last, uint64_t next);

/*
 * Takes a new tracker from the origin, which is an address of this kind, through this block.
 * Returns false if the budget ran out on the way.
 */
bool us_paths_follow_ahead(struct path_search *search, unspool_address_kind kind, uint16_t block);

/* Sets the lowest bit of an address in Thumb code. Returns false if nothing shows whether it is. */
bool us_add_instruction_set(const struct path_search *search, unspool_address_kind kind,
                            uint64_t *link_address);

/* Takes a new tracker from the origin to the goal, if a path leads there. */
bool us_paths_follow_to_goal(struct path_search *search, unspool_address_kind kind);

bool us_stores_link_register(const struct arch *arch, const struct instruction *instruction);

static inline uint64_t without_mode(const struct arch *arch, uint64_t address)
{
    return arch->has_thumb ? address & ~UINT64_C(1) : address;
}

static inline struct cursor code_at(const struct path_search *search, uint64_t address)
{
    return cursor_over(
        us_object_bytes_at(search->module->binary, without_mode(search->arch, address)));
}

#endif
