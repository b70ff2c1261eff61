/* Writing a report to a descriptor that may be closed, full or without a reader. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include "base/posix/clock.h"
#include "crash/linux/linux.h"

enum {
    FILE_MODE = 0666,
};

static int descriptor, given_descriptor;
static bool is_own_file;
static uint64_t deadline;

void us_crash_open_output(const struct crash_settings *settings)
{
    int flags = O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NOCTTY | O_NONBLOCK;
    int file = settings->path ? open(settings->path, flags, FILE_MODE) : -1;
    is_own_file = file >= 0;
    given_descriptor = settings->descriptor;
    descriptor = is_own_file ? file : given_descriptor;
}

void us_crash_close_output(void)
{
    if (is_own_file)
        close(descriptor);
    is_own_file = false;
    descriptor = given_descriptor;
}

int us_crash_output(void)
{
    return descriptor;
}

void us_crash_limit_output(uint64_t milliseconds)
{
    deadline = monotonic_time() + milliseconds * MILLISECOND;
}

/* A failed write raises a signal, which is blocked now, and must not end the process later. */
static void discard_signal_of_failure(void)
{
    if (errno != EPIPE && errno != EFBIG)
        return;
    sigset_t raised;
    sigemptyset(&raised);
    sigaddset(&raised, errno == EPIPE ? SIGPIPE : SIGXFSZ);
    sigtimedwait(&raised, NULL, &(struct timespec){0});
}

bool us_crash_write(const void *data, size_t size)
{
    for (size_t done = 0; done < size;) {
        uint64_t now = monotonic_time(), left = deadline - MIN(now, deadline);
        struct pollfd output = {descriptor, POLLOUT, 0};
        if (poll(&output, 1, (int)(left / MILLISECOND)) == 0)
            return false;
        ssize_t count = write(descriptor, (const char *)data + done, size - done);
        if (count > 0) {
            done += (size_t)count;
        } else if (count == 0 || !left || (errno != EINTR && errno != EAGAIN)) {
            discard_signal_of_failure();
            if (!is_own_file)
                return false;
            us_crash_close_output(); /* Its disk may be full. */
            done = 0;
        }
    }
    return true;
}
