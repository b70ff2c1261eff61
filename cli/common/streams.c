/*
 * Reading and writing descriptors that may be non-blocking. Any process that shares a pipe or a
 * terminal can make it so at any time, as node and ssh do, and it is not for us to change it back.
 */
#include <errno.h>
#include <poll.h>
#include <stdio_ext.h>
#include <unistd.h>

#include "cli.h"

/* After a read or a write has failed: waits until it is worth trying again, or returns false. */
static bool wait_to_retry(int descriptor, short event)
{
    if (errno != EAGAIN)
        return errno == EINTR;
    return poll(&(struct pollfd){.fd = descriptor, .events = event}, 1, -1) >= 0 || errno == EINTR;
}

ssize_t read_some(int descriptor, void *buffer, size_t capacity)
{
    ssize_t size;
    while ((size = read(descriptor, buffer, capacity)) < 0 && wait_to_retry(descriptor, POLLIN))
        continue;
    return size;
}

bool write_fully(int descriptor, const void *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t written = write(descriptor, (const char *)data + done, size - done);
        if (written >= 0)
            done += (size_t)written;
        else if (!wait_to_retry(descriptor, POLLOUT))
            return false;
    }
    return true;
}

bool write_fully_at(int descriptor, uint64_t offset, const void *data, size_t size)
{
    if (!size)
        return ftruncate(descriptor, (off_t)offset) == 0;
    for (size_t done = 0; done < size;) {
        ssize_t written =
            pwrite(descriptor, (const char *)data + done, size - done, (off_t)(offset + done));
        if (written >= 0)
            done += (size_t)written;
        else if (errno != EINTR)
            return false;
    }
    return true;
}

#ifdef __GLIBC__
static ssize_t write_for_stdio(void *descriptor, const char *data, size_t size)
{
    return write_fully(*(int *)descriptor, data, size) ? (ssize_t)size : 0;
}

void make_standard_streams_wait(void)
{
    static int output = STDOUT_FILENO, messages = STDERR_FILENO;
    const cookie_io_functions_t functions = {.write = write_for_stdio};
    FILE *stream = fopencookie(&output, "w", functions);
    if (stream) {
        if (isatty(STDOUT_FILENO))
            setvbuf(stream, NULL, _IOLBF, 0);
        __fsetlocking(stream, FSETLOCKING_BYCALLER); /* Only the main thread prints results. */
        stdout = stream;
    }
    if ((stream = fopencookie(&messages, "w", functions))) {
        setvbuf(stream, NULL, _IONBF, 0);
        stderr = stream;
    }
}
#else
/* Other C libraries do not let stdout be replaced. */
void make_standard_streams_wait(void)
{
}
#endif
