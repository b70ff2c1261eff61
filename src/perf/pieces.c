#include "perf/pieces.h"

enum {
    MOST_PIECES = 1 << 13, /* An 8 MB stack with every other page absent has 1,024. */
    MOST_HELD_BLOCKS = (64 << 20) / BLOCK_SIZE, /* The sampler sends at most three 8 MB stacks. */
};

bool us_pieces_add(struct waiting_pieces *waiting, const struct stored_record *stored)
{
    struct cursor body = cursor_over(stored->record.body);
    uint64_t time = cursor_u64(&body);
    if (time != waiting->time)
        us_pieces_drop(waiting);
    waiting->time = time;
    waiting->is_cut = cursor_u64(&body);
    struct stack_piece piece = {.address = cursor_u64(&body)};
    piece.bytes = cursor_rest(&body);
    size_t count = waiting->list.count;
    if (body.failed || count == MOST_PIECES || waiting->block_count == MOST_HELD_BLOCKS)
        return true;
    waiting->block_count += !count || waiting->list.items[count - 1].block != stored->block;
    if (!vec_push(&waiting->list, (struct waiting_piece){piece, stored->block}))
        return false;
    us_block_hold(stored->block);
    return true;
}

void us_pieces_drop(struct waiting_pieces *waiting)
{
    while (waiting->list.count)
        us_block_release(waiting->list.items[--waiting->list.count].block);
    waiting->block_count = 0;
}
