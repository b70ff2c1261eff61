/* Copies of stacks that are not one run of bytes: those with holes, and several stacks at once. */
#ifndef UNSPOOL_PROFILE_PIECES_H
#define UNSPOOL_PROFILE_PIECES_H

#include "base/cursor.h"
#include "unwind/walker.h"

struct stack_piece {
    uint64_t address;
    struct bytes bytes;
};

struct pieces {
    const struct stack_piece *items; /* Sorted by address. They may overlap. */
    size_t count;
};

struct piece_reader {
    struct pieces pieces;
    unspool_walker *walker;
};

/* Makes the snapshot read these pieces. The reader must outlast the walk. */
void us_read_from_pieces(struct piece_reader *reader, unspool_snapshot *snapshot, uint64_t sp);

/* The bytes may span adjacent pieces. Returns false unless all of them are there. */
bool us_copy_from_pieces(struct pieces pieces, uint64_t address, void *out, size_t size);

#endif
