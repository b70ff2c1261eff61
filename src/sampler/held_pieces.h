/* Records of pieces of stack (see perf/pieces.h) that are made before their sample's time is known.
 */
#ifndef UNSPOOL_SAMPLER_HELD_PIECES_H
#define UNSPOOL_SAMPLER_HELD_PIECES_H

#include "perf/writing.h"

/* Returns where the record starts, for end_record(). The words after its time come next. */
static inline size_t begin_held_piece(struct text *held)
{
    size_t start = begin_record(held, RECORD_STACK_PIECE, 0);
    text_add_u64(held, 0);
    return start;
}

/* They can be added again, for another sample. */
static inline void add_held_pieces(struct text *held, uint64_t time, struct text *out)
{
    struct bytes records = text_bytes(held);
    for (struct cursor rest = cursor_over(records); !held->failed && cursor_left(&rest);) {
        text_patch(held, cursor_offset(&rest, records) + RECORD_HEADER_SIZE, &time, sizeof time);
        cursor_record(&rest);
    }
    text_add(out, records.data, records.size);
    out->failed |= held->failed;
}

#endif
