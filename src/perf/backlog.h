/* What has been taken from a pipe ahead of its reader, so that the writer need not wait. */
#ifndef UNSPOOL_PERF_BACKLOG_H
#define UNSPOOL_PERF_BACKLOG_H

#include <sys/types.h>

#include "base/text.h"

/* A zeroed one is empty. */
struct backlog {
    bool has_file;
    int file;              /* Temporary, and used as a ring. */
    uint64_t capacity;     /* Of the ring. */
    uint64_t taken, saved; /* Counts of bytes, since the file was last empty. */
    struct text newest;    /* These bytes follow the file's. */
};

static inline bool backlog_is_empty(const struct backlog *backlog)
{
    return backlog->taken == backlog->saved && !backlog->newest.size;
}

/* Adds what one read() of the pipe gives. Returns false at its end, or if there is no room. */
bool us_backlog_fill(struct backlog *backlog, int descriptor);

/* As pread(), where `position` 0 is the oldest byte. */
ssize_t us_backlog_peek(const struct backlog *backlog, uint64_t position, void *out, size_t size);

/* Takes the oldest bytes, as read() would. */
ssize_t us_backlog_take(struct backlog *backlog, void *out, size_t size);

void us_backlog_free(struct backlog *backlog);

#endif
