#include "profile/pieces.h"

#include "base/sort.h"

enum {
    MOST_OVERLAPS = 8, /* A signal stack may be an array on the thread's own stack. */
};

static const struct stack_piece *piece_at(struct pieces pieces, uint64_t address, size_t size)
{
    size_t after = count_keys_up_to(pieces.items, pieces.count, sizeof *pieces.items, address);
    for (size_t i = after; i > 0 && after - i < MOST_OVERLAPS; i--) {
        const struct stack_piece *piece = &pieces.items[i - 1];
        if (bytes_slice(piece->bytes, address - piece->address, size).size == size)
            return piece;
    }
    return NULL;
}

static void make_current(unspool_snapshot *snapshot, const struct stack_piece *piece)
{
    snapshot->stack = piece->bytes.data;
    snapshot->stack_size = piece->bytes.size;
    snapshot->stack_address = piece->address;
}

/* The walker's fast path reads only the snapshot's own bytes, so those follow the walk's piece. */
static bool read_piece(void *context, uint64_t address, void *out, size_t size)
{
    struct piece_reader *reader = context;
    const struct stack_piece *piece = piece_at(reader->pieces, address, size);
    if (!piece)
        return false;
    memcpy(out, piece->bytes.data + (address - piece->address), size);
    make_current(&reader->walker->snapshot, piece);
    return true;
}

void us_read_from_pieces(struct piece_reader *reader, unspool_snapshot *snapshot, uint64_t sp)
{
    const struct stack_piece *first = piece_at(reader->pieces, sp, 1);
    if (first)
        make_current(snapshot, first);
    snapshot->read = read_piece;
    snapshot->read_context = reader;
}

bool us_copy_from_pieces(struct pieces pieces, uint64_t address, void *out, size_t size)
{
    for (size_t done = 0; done < size;) {
        const struct stack_piece *piece = piece_at(pieces, address + done, 1);
        if (!piece)
            return false;
        struct bytes part =
            bytes_surviving(piece->bytes, address + done - piece->address, size - done);
        memcpy((uint8_t *)out + done, part.data, part.size);
        done += part.size;
    }
    return true;
}
