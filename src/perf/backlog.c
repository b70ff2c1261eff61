#include "perf/backlog.h"

#include <errno.h>
#include <unistd.h>

enum {
    RING_SIZE = 1 << 30,
    LARGEST_READ = 256 << 10,
};

static void drop_from_newest(struct backlog *backlog, size_t size)
{
    backlog->newest.size -= size;
    memmove(backlog->newest.data, backlog->newest.data + size, backlog->newest.size);
}

/* Bytes that cannot be written stay in `newest`, so a full disk loses nothing. */
static bool save_newest(struct backlog *backlog)
{
    if (!backlog->file && !(backlog->file = tmpfile()))
        return false;
    if (backlog->taken == backlog->saved)
        backlog->taken = backlog->saved = 0;
    while (backlog->newest.size) {
        uint64_t offset = backlog->saved % RING_SIZE, used = backlog->saved - backlog->taken;
        size_t size = (size_t)MIN(backlog->newest.size, RING_SIZE - MAX(offset, used));
        ssize_t written = pwrite(fileno(backlog->file), backlog->newest.data, size, (off_t)offset);
        if (written <= 0)
            return false;
        backlog->saved += (size_t)written;
        drop_from_newest(backlog, (size_t)written);
    }
    return true;
}

bool us_backlog_fill(struct backlog *backlog, int descriptor)
{
    if (!save_newest(backlog) || !text_reserve(&backlog->newest, LARGEST_READ))
        return false;
    ssize_t got = read(descriptor, backlog->newest.data, LARGEST_READ);
    if (got < 0)
        return errno == EINTR || errno == EAGAIN;
    backlog->newest.size = (size_t)got;
    return got > 0;
}

ssize_t us_backlog_take(struct backlog *backlog, void *out, size_t size)
{
    if (backlog->taken == backlog->saved) {
        size_t part = MIN(size, backlog->newest.size);
        memcpy(out, backlog->newest.data, part);
        drop_from_newest(backlog, part);
        return (ssize_t)part;
    }
    uint64_t offset = backlog->taken % RING_SIZE;
    uint64_t available = MIN(backlog->saved - backlog->taken, RING_SIZE - offset);
    ssize_t got = pread(fileno(backlog->file), out, (size_t)MIN(size, available), (off_t)offset);
    backlog->taken += got > 0 ? (size_t)got : 0;
    return got;
}

void us_backlog_free(struct backlog *backlog)
{
    if (backlog->file)
        (void)fclose(backlog->file);
    us_text_free(&backlog->newest);
}
