#include "destination.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    PIPE_CAPACITY = 1 << 20,
};

static const char *volatile unfinished_file;

void abandon_destination(int signal_number)
{
    if (unfinished_file)
        unlink(unfinished_file);
    signal(signal_number, SIG_DFL);
    raise(signal_number);
}

static void remove_on_signals(const char *path)
{
    static const int signals[] = {SIGHUP, SIGINT, SIGTERM};
    unfinished_file = path;
    for (size_t i = 0; i < sizeof signals / sizeof *signals; i++) {
        if (signal(signals[i], abandon_destination) == SIG_IGN)
            signal(signals[i], SIG_IGN);
    }
}

/* `existing` is NULL if there is no such file yet. */
static void open_beside(struct destination *destination, const char *path,
                        const struct stat *existing)
{
    destination->final_path = existing ? realpath(path, NULL) : strdup(path);
    if (!destination->final_path ||
        asprintf(&destination->temporary_path, "%s.XXXXXX", destination->final_path) < 0) {
        destination->temporary_path = NULL;
        return;
    }
    destination->descriptor = mkstemp(destination->temporary_path);
    if (destination->descriptor < 0)
        return;
    remove_on_signals(destination->temporary_path);
    mode_t mask = umask(0);
    umask(mask);
    fchmod(destination->descriptor, existing ? existing->st_mode & 0777 : 0666 & ~mask);
}

bool is_same_file(const char *path, const char *other_path)
{
    struct stat one, other;
    return stat(path, &one) == 0 && stat(other_path, &other) == 0 && S_ISREG(one.st_mode) &&
           one.st_dev == other.st_dev && one.st_ino == other.st_ino;
}

bool open_destination(struct destination *destination, const char *path)
{
    struct stat status;
    *destination = (struct destination){.name = path, .descriptor = -1};
    signal(SIGXFSZ, SIG_IGN); /* A limit on the file's size becomes an error, like a full disk. */
    if (strcmp(path, "-") == 0) {
        destination->name = "standard output";
        destination->descriptor = dup(STDOUT_FILENO);
        fcntl(STDOUT_FILENO, F_SETPIPE_SZ, PIPE_CAPACITY); /* Only for speed, so it may fail. */
    } else if (fnmatch("/dev/std*", path, 0) == 0 || fnmatch("/dev/fd/*", path, 0) == 0) {
        /* The shell has opened the file behind it, and has emptied it if that was wanted. */
        destination->descriptor = open(path, O_WRONLY | O_APPEND | O_CLOEXEC);
    } else if (stat(path, &status) != 0) {
        open_beside(destination, path, NULL);
    } else if (!S_ISREG(status.st_mode)) {
        destination->descriptor = open(path, O_WRONLY | O_CLOEXEC);
    } else if (access(path, W_OK) == 0) {
        open_beside(destination, path, &status);
    }
    if (destination->descriptor >= 0)
        return true;
    fail("%s: %s", destination->name, strerror(errno));
    free(destination->temporary_path);
    free(destination->final_path);
    return false;
}

bool write_to_destination(void *context, const void *data, size_t size)
{
    struct destination *destination = context;
    if (!destination->failure && !write_fully(destination->descriptor, data, size))
        destination->failure = errno;
    return !destination->failure;
}

static bool take_name(const struct destination *destination)
{
    if (destination->keeps_older) {
        char *older;
        if (asprintf(&older, "%s.old", destination->final_path) < 0)
            return false;
        bool is_kept = rename(destination->final_path, older) == 0 || errno == ENOENT;
        free(older);
        if (!is_kept)
            return false;
    }
    return rename(destination->temporary_path, destination->final_path) == 0;
}

int finish_destination(struct destination *destination, int status)
{
    bool is_whole = status == EXIT_DONE && !destination->failure;
    const char *temporary = destination->temporary_path;
    if (close(destination->descriptor) != 0 && is_whole)
        destination->failure = errno;
    if (temporary && is_whole && !destination->failure && !take_name(destination))
        destination->failure = errno;
    if (temporary && (!is_whole || destination->failure))
        unlink(temporary);
    unfinished_file = NULL;
    free(destination->temporary_path);
    free(destination->final_path);
    return is_whole && destination->failure
               ? fail("%s: %s", destination->name, strerror(destination->failure))
               : status;
}
