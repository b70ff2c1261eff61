#include "destination.h"

#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    PIPE_CAPACITY = 1 << 20,
    MOST_LINKS = 40, /* As in Linux. */
    LONGEST_TEMPORARY_STEM = NAME_MAX + 1 - sizeof ".XXXXXX",
};

static const char *volatile unfinished_file;

void abandon_destination(int signal_number)
{
    if (unfinished_file)
        unlink(unfinished_file);
    signal(signal_number, SIG_DFL);
    raise(signal_number);
}

void catch_ending_signals(void (*handler)(int))
{
    static const int signals[] = {SIGHUP, SIGINT, SIGTERM};
    for (size_t i = 0; i < sizeof signals / sizeof *signals; i++) {
        if (signal(signals[i], handler) == SIG_IGN)
            signal(signals[i], SIG_IGN);
    }
}

/* ---- Opening ---- */

/* Prints errno's message, and returns false. */
static bool refuse(const char *name)
{
    fail("%s: %s", name, strerror(errno));
    return false;
}

/* False unless `path` is a symlink of ours or of root's. One descriptor serves for both checks. */
static bool read_trusted_link(const char *path, char target[PATH_MAX])
{
    int link = open(path, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    if (link < 0)
        return false;
    struct stat status;
    bool is_trusted = fstat(link, &status) == 0 && (!status.st_uid || status.st_uid == geteuid());
    ssize_t size = is_trusted ? readlinkat(link, "", target, PATH_MAX - 1) : -1;
    close(link);
    if (size > 0)
        target[size] = '\0';
    return size > 0;
}

/*
 * Where a file that does not exist yet is to be made. Symlinks are followed as by a shell, but
 * another user's is itself replaced, so that nobody can have root create a file of their choosing.
 * The caller frees the result. Returns NULL on failure, and sets errno.
 */
static char *path_of_new_file(const char *given)
{
    char *path = strdup(given), target[PATH_MAX];
    for (int count = 0; path && read_trusted_link(path, target); count++) {
        int folder_size = *target == '/' ? 0 : (int)(basename(path) - path);
        char *next = NULL;
        if (count == MOST_LINKS)
            errno = ELOOP;
        else if (asprintf(&next, "%.*s%s", folder_size, path, target) < 0)
            next = NULL;
        free(path);
        path = next;
    }
    return path;
}

bool find_destination(struct destination *destination, const char *path)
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
        mode_t mask = umask(0);
        umask(mask);
        destination->mode = 0666 & ~mask;
        destination->final_path = *path ? path_of_new_file(path) : NULL;
    } else if (!S_ISREG(status.st_mode)) {
        destination->descriptor = open(path, O_WRONLY | O_CLOEXEC);
    } else if (access(path, W_OK) == 0) {
        destination->mode = status.st_mode & 0777;
        destination->final_path = realpath(path, NULL);
    }
    return destination->descriptor >= 0 || destination->final_path || refuse(destination->name);
}

bool begin_destination(struct destination *destination)
{
    if (!destination->final_path)
        return true;
    /* A name that is near the limit is cut, to leave room for the ending. */
    const char *name = basename(destination->final_path);
    size_t kept = (size_t)(name - destination->final_path) + strnlen(name, LONGEST_TEMPORARY_STEM);
    char *path;
    if (asprintf(&path, "%.*s.XXXXXX", (int)kept, destination->final_path) < 0)
        return refuse(destination->name);
    if ((destination->descriptor = mkostemp(path, O_CLOEXEC)) < 0) {
        refuse(destination->name);
        free(path);
        return false;
    }
    unfinished_file = destination->temporary_path = path;
    fchmod(destination->descriptor, destination->mode);
    return true;
}

bool open_destination(struct destination *destination, const char *path)
{
    if (!find_destination(destination, path))
        return false;
    if (destination->final_path)
        catch_ending_signals(abandon_destination);
    return begin_destination(destination);
}

static void forget_temporary_file(struct destination *destination)
{
    unfinished_file = NULL;
    free(destination->temporary_path);
    destination->temporary_path = NULL;
    destination->descriptor = -1;
}

/* ---- Checking in advance ---- */

/* In a sticky folder such as /tmp, only a file's owner, the folder's and root may replace it. */
static bool is_guarded_by_folder(const char *path, const struct stat *file)
{
    char name[PATH_MAX + 1];
    snprintf(name, sizeof name, "%.*s.", (int)(basename(path) - path), path);
    struct stat folder;
    uid_t user = geteuid();
    return user && user != file->st_uid && stat(name, &folder) == 0 && (folder.st_mode & S_ISVTX) &&
           user != folder.st_uid;
}

/* The errno that a file's own attributes would make rename() give, or 0. */
static int fault_in_attributes(const char *path)
{
#ifdef STATX_ATTR_MOUNT_ROOT
    struct statx file;
    if (statx(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW, 0, &file) != 0)
        return 0;
    if (file.stx_attributes & STATX_ATTR_MOUNT_ROOT)
        return EBUSY;
    return file.stx_attributes & (STATX_ATTR_IMMUTABLE | STATX_ATTR_APPEND) ? EPERM : 0;
#else
    (void)path;
    return 0;
#endif
}

static bool check_replaceable(const char *path)
{
    struct stat file;
    if (lstat(path, &file) != 0)
        return true;
    int cause = S_ISDIR(file.st_mode)               ? EISDIR
                : is_guarded_by_folder(path, &file) ? EPERM
                                                    : fault_in_attributes(path);
    if (cause)
        fail("%s: it cannot be replaced: %s", path, strerror(cause));
    return !cause;
}

bool check_destination(struct destination *destination)
{
    const char *path = destination->final_path;
    if (!path) {
        int flags = fcntl(destination->descriptor, F_GETFL);
        errno = EBADF;
        return (flags & (O_WRONLY | O_RDWR)) || refuse(destination->name);
    }
    if (!begin_destination(destination))
        return false;
    close(destination->descriptor);
    unlink(destination->temporary_path);
    forget_temporary_file(destination);
    char older[PATH_MAX + sizeof ".old"];
    snprintf(older, sizeof older, "%s.old", path);
    return access(path, F_OK) != 0 ||
           (check_replaceable(path) && (!destination->keeps_older || check_replaceable(older)));
}

/* ---- Writing ---- */

bool write_to_destination(void *context, const void *data, size_t size)
{
    struct destination *destination = context;
    if (!destination->failure && !write_fully(destination->descriptor, data, size))
        destination->failure = errno;
    return !destination->failure;
}

bool write_to_destination_at(void *context, uint64_t offset, const void *data, size_t size)
{
    struct destination *destination = context;
    if (!destination->failure && !write_fully_at(destination->descriptor, offset, data, size))
        destination->failure = errno;
    return !destination->failure;
}

int report_failed_write(const struct destination *destination)
{
    return status_of_failed_write(destination->name, destination->failure);
}

bool move_to_destination(const struct destination *destination, const char *path)
{
    const char *final = destination->final_path;
    if (!destination->keeps_older)
        return rename(path, final) == 0;
    char older[PATH_MAX + sizeof ".old"];
    snprintf(older, sizeof older, "%s.old", final);
    /* link() replaces nothing, so a file that another recorder has just put there is kept too. */
    while (link(path, final) != 0) {
        int cause = errno;
        if (cause == ENOENT || (rename(final, older) != 0 && errno != ENOENT))
            return false;
        if (cause != EEXIST) /* Not every file system has links. */
            return rename(path, final) == 0;
    }
    unlink(path);
    return true;
}

int finish_destination(struct destination *destination, int status)
{
    bool is_whole = status == EXIT_DONE && !destination->failure;
    const char *temporary = destination->temporary_path;
    if (destination->descriptor >= 0 && close(destination->descriptor) != 0 && is_whole)
        destination->failure = errno;
    if (temporary && is_whole && !destination->failure &&
        !move_to_destination(destination, temporary))
        destination->failure = errno;
    if (temporary && (!is_whole || destination->failure))
        unlink(temporary);
    forget_temporary_file(destination);
    free(destination->final_path);
    destination->final_path = NULL;
    return is_whole && destination->failure
               ? fail("%s: %s", destination->name, strerror(destination->failure))
               : status;
}
