/*
 * A perf record holds under 64 KB, so our sampler sends stacks in records of their own, just before
 * their sample. They are never stored. A body has three words, and then bytes of the stack: the
 * sample's time, whether a limit cut the copy, and the address of the bytes.
 */
#ifndef UNSPOOL_PERF_PIECES_H
#define UNSPOOL_PERF_PIECES_H

#include "perf/stream.h"
#include "profile/pieces.h"

struct waiting_piece {
    struct stack_piece piece;
    struct block *block;
};

/* The pieces for the next sample, which must have the same time. A zeroed one is empty. */
struct waiting_pieces {
    VEC(struct waiting_piece) list;
    size_t block_count; /* Even a tiny piece keeps its whole block in memory. */
    uint64_t time;
    bool is_cut;
};

/* Returns false if memory ran out. */
bool us_pieces_add(struct waiting_pieces *waiting, const struct stored_record *stored);

/* Empties the list, but does not free it. */
void us_pieces_drop(struct waiting_pieces *waiting);

#endif
