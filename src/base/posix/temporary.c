#include "base/temporary.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

const char *us_temporary_folder(void)
{
    /* The user of a set-user-id program must not choose where it writes. */
    const char *folder = getuid() == geteuid() && getgid() == getegid() ? getenv("TMPDIR") : NULL;
    return folder && *folder ? folder : "/tmp";
}

int us_open_temporary_file(void)
{
#ifdef O_TMPFILE
    int nameless = open(us_temporary_folder(), O_TMPFILE | O_RDWR | O_EXCL | O_CLOEXEC, 0600);
    if (nameless >= 0)
        return nameless;
#endif
    char path[PATH_MAX];
    if (snprintf(path, sizeof path, "%s/unspool-XXXXXX", us_temporary_folder()) >= PATH_MAX) {
        errno = ENAMETOOLONG;
        return -1;
    }
    int descriptor = mkostemp(path, O_CLOEXEC);
    if (descriptor >= 0)
        unlink(path);
    return descriptor;
}

bool us_fail_temporary_file(unspool_error *error)
{
    return us_fail(error, UNSPOOL_ERROR_IO,
                   "a temporary file in %s: %s; set TMPDIR to another folder",
                   us_temporary_folder(), strerror(errno));
}

bool us_write_at(int descriptor, struct bytes bytes, uint64_t offset)
{
    for (size_t done = 0; done < bytes.size;) {
        ssize_t count =
            pwrite(descriptor, bytes.data + done, bytes.size - done, (off_t)(offset + done));
        if (count < 0 && errno != EINTR)
            return false;
        done += count > 0 ? (size_t)count : 0;
    }
    return true;
}
