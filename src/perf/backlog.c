#include "perf/backlog.h"

#include <errno.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/temporary.h"

enum {
    LARGEST_RING = 1 << 30,
    LARGEST_READ = 256 << 10,
};

static void drop_from_newest(struct backlog *backlog, size_t size)
{
    backlog->newest.size -= size;
    memmove(backlog->newest.data, backlog->newest.data + size, backlog->newest.size);
}

/* The ring takes at most half of the free space, as the output may need the same disk. */
static bool open_ring(struct backlog *backlog)
{
    backlog->file = us_open_temporary_file();
    backlog->has_file = backlog->file >= 0;
    struct statvfs disk;
    backlog->capacity = LARGEST_RING;
    if (backlog->has_file && fstatvfs(backlog->file, &disk) == 0 && disk.f_blocks)
        backlog->capacity = MIN((uint64_t)disk.f_bavail * disk.f_frsize / 2 + 1, LARGEST_RING);
    return backlog->has_file;
}

static void close_ring(struct backlog *backlog)
{
    if (backlog->has_file)
        close(backlog->file);
    backlog->has_file = false;
    backlog->taken = backlog->saved = 0;
}

/* Bytes that cannot be written stay in `newest`, so a full disk loses nothing. */
static bool save_newest(struct backlog *backlog)
{
    if (!backlog->has_file && !open_ring(backlog))
        return false;
    while (backlog->newest.size) {
        uint64_t offset = backlog->saved % backlog->capacity,
                 used = backlog->saved - backlog->taken;
        size_t size = (size_t)MIN(backlog->newest.size, backlog->capacity - MAX(offset, used));
        ssize_t written = pwrite(backlog->file, backlog->newest.data, size, (off_t)offset);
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

ssize_t us_backlog_peek(const struct backlog *backlog, uint64_t position, void *out, size_t size)
{
    uint64_t start = backlog->taken + position;
    if (start >= backlog->saved) {
        struct bytes part =
            bytes_surviving(text_bytes(&backlog->newest), start - backlog->saved, size);
        if (part.size)
            memcpy(out, part.data, part.size);
        return (ssize_t)part.size;
    }
    uint64_t offset = start % backlog->capacity;
    uint64_t available = MIN(backlog->saved - start, backlog->capacity - offset);
    return pread(backlog->file, out, (size_t)MIN(size, available), (off_t)offset);
}

ssize_t us_backlog_take(struct backlog *backlog, void *out, size_t size)
{
    ssize_t got = us_backlog_peek(backlog, 0, out, size);
    if (backlog->taken == backlog->saved) {
        drop_from_newest(backlog, (size_t)got);
        return got;
    }
    backlog->taken += got > 0 ? (size_t)got : 0;
    if (backlog->taken == backlog->saved)
        close_ring(backlog); /* This frees its space, which on a tmpfs is memory. */
    return got;
}

void us_backlog_free(struct backlog *backlog)
{
    close_ring(backlog);
    us_text_free(&backlog->newest);
}
