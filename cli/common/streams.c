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

/* The errno of stdout's first failed write. The stream itself remembers only that one failed. */
static int stdout_failure;

int finish_stdout(void)
{
    if (fflush(stdout) == 0 && !ferror(stdout))
        return EXIT_DONE;
    return status_of_failed_write("standard output", stdout_failure ? stdout_failure : errno);
}

#ifdef __GLIBC__
static ssize_t write_to_stdout(__attribute__((unused)) void *cookie, const char *data, size_t size)
{
    if (!stdout_failure && !write_fully(STDOUT_FILENO, data, size))
        stdout_failure = errno;
    return stdout_failure ? 0 : (ssize_t)size;
}

static ssize_t write_to_stderr(__attribute__((unused)) void *cookie, const char *data, size_t size)
{
    return write_fully(STDERR_FILENO, data, size) ? (ssize_t)size : 0;
}

void make_standard_streams_wait(void)
{
    FILE *stream = fopencookie(NULL, "w", (cookie_io_functions_t){.write = write_to_stdout});
    if (stream) {
        if (isatty(STDOUT_FILENO))
            setvbuf(stream, NULL, _IOLBF, 0);
        __fsetlocking(stream, FSETLOCKING_BYCALLER); /* Only the main thread prints results. */
        stdout = stream;
    }
    if ((stream = fopencookie(NULL, "w", (cookie_io_functions_t){.write = write_to_stderr}))) {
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
