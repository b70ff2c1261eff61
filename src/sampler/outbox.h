/* Records that wait for room in the pipe. They are kept in chunks, each freed once it is sent. */
#ifndef UNSPOOL_SAMPLER_OUTBOX_H
#define UNSPOOL_SAMPLER_OUTBOX_H

#include "base/text.h"
#include "base/vec.h"

/* A zeroed one is empty. */
struct outbox {
    VEC(struct text) older; /* Oldest first. */
    struct text newest;     /* Records are added here. */
    size_t older_size;
    size_t sent_size; /* Of the oldest chunk. */
};

static inline bool outbox_is_empty(const struct outbox *outbox)
{
    return !outbox->older.count && !outbox->newest.size;
}

/* Writes as much as the pipe, which must not block, takes now. */
void us_outbox_send(struct outbox *outbox, int pipe);

void us_outbox_free(struct outbox *outbox);

#endif
