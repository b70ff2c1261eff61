#include "sampler/outbox.h"

#include <stdlib.h>
#include <unistd.h>

enum {
    CHUNK_SIZE = 4 << 20,
};

/* Returns true if the whole of the chunk has now been sent. */
static bool send_chunk(struct outbox *outbox, const struct text *chunk, int pipe)
{
    ssize_t sent = write(pipe, chunk->data + outbox->sent_size, chunk->size - outbox->sent_size);
    outbox->sent_size += sent > 0 ? (size_t)sent : 0;
    if (outbox->sent_size < chunk->size)
        return false;
    outbox->sent_size = 0;
    return true;
}

void us_outbox_send(struct outbox *outbox, int pipe)
{
    struct text *older = outbox->older.items;
    while (outbox->older.count && send_chunk(outbox, older, pipe)) {
        outbox->older_size -= older->size;
        us_text_free(older);
        memmove(older, older + 1, --outbox->older.count * sizeof *older);
    }
    if (!outbox->older.count && outbox->newest.size && send_chunk(outbox, &outbox->newest, pipe))
        outbox->newest.size = 0;
    if (outbox->newest.size >= CHUNK_SIZE && vec_push(&outbox->older, outbox->newest)) {
        outbox->older_size += outbox->newest.size;
        outbox->newest = (struct text){0};
    }
}

void us_outbox_free(struct outbox *outbox)
{
    for (size_t i = 0; i < outbox->older.count; i++)
        us_text_free(&outbox->older.items[i]);
    free(outbox->older.items);
    us_text_free(&outbox->newest);
}
