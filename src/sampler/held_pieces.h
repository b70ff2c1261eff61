/* Records of pieces of memory (see perf/pieces.h) whose sample's time is not known yet. */
#ifndef UNSPOOL_SAMPLER_HELD_PIECES_H
#define UNSPOOL_SAMPLER_HELD_PIECES_H

#include <sys/uio.h>

#include "perf/writing.h"

/* Returns where the record starts, for end_record(). The words after its time come next. */
static inline size_t begin_held_piece(struct text *held)
{
    size_t start = begin_record(held, RECORD_STACK_PIECE, 0);
    text_add_u64(held, 0);
    return start;
}

/* The same, with all that comes before the piece's bytes. */
static inline size_t begin_held_piece_at(uint64_t address, bool is_cut, struct text *held)
{
    size_t start = begin_held_piece(held);
    text_add_u64(held, is_cut);
    text_add_u64(held, address);
    return start;
}

/* Returns how many bytes of another thread's memory it could read. */
static inline size_t read_memory_of(int32_t tid, uint64_t address, void *out, size_t size)
{
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): it is an address in the other process. */
    struct iovec ours = {out, size}, theirs = {(void *)(uintptr_t)address, size};
    ssize_t count =
        address == (uintptr_t)address ? process_vm_readv(tid, &ours, 1, &theirs, 1, 0) : 0;
    return (size_t)MAX(count, 0);
}

/* Stamps the pieces with their sample's time. They stay held, and can serve another sample. */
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
