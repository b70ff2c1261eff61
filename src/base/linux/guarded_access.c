#include "base/linux/guarded_access.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>

#include "base/status_of.h"
#include "base/temporary.h"

enum {
    LARGEST_REMOTE_COPY = 256 << 20,
    COPIED_AT_ONCE = 32 << 10,
    /* A sparse file costs its owner nothing, but us the time and the memory to read it. */
    LARGEST_SPARSE_FILE = 64 << 20,
    SPARSE_RATIO = 16,
    BLOCK_SIZE = 512,

    /* Failures, beside those of errno. */
    NOT_REGULAR = -1,
    NOT_ENTITLED = -2,
    TOO_SPARSE = -3,
    TOO_LARGE = -4,
};

#define LARGEST_FILE_OF_OTHERS (INT64_C(16) << 30)

/* ---- Rights ---- */

/* The user's groups are not known, so the group's bit must allow it as well as the others'. */
static bool is_readable_to_all(const struct stat *file)
{
    return (file->st_mode & (S_IRGRP | S_IROTH)) == (S_IRGRP | S_IROTH);
}

static bool is_entitled(const struct path_walk *walk)
{
    const struct stat *file = &walk->node.status;
    uint32_t chooser = walk->chooser;
    /* Without fs.protected_hardlinks, whoever may write in a folder can link any file there. */
    if (file->st_nlink > 1 && !is_readable_to_all(file) && walk->folder.system != FILE_SYSTEM_PROC)
        chooser = lesser_user(chooser, us_writer_of(&walk->folder.status));
    return chooser == TRUSTED_USER || chooser == file->st_uid ||
           (is_readable_to_all(file) && (walk->admitted == ANY_USER || walk->admitted == chooser));
}

static struct file_facts facts_of(const struct path_walk *walk)
{
    const struct stat *file = &walk->node.status;
    struct file_facts facts = {
        .status = status_of(file),
        .owner = user_of_uid(file->st_uid),
        .author = us_writer_of(file),
        .is_unreadable = !is_readable_to_all(file),
        .is_private = !is_readable_to_all(file) || walk->admitted != ANY_USER,
        .is_contained = walk->is_contained,
        .is_remote = walk->node.system >= FILE_SYSTEM_NETWORK,
    };
    /* A container's root is not ours. */
    if (facts.is_contained)
        facts.author = ANY_USER;
    return facts;
}

/* ---- Opening ---- */

/*
 * Opens the walk's file for reading. Another user may since have made the path lead to a device, so
 * the file is opened through its descriptor, unless the path is settled or /proc is not mounted.
 */
static int reopen(const struct path_walk *walk, const char *path)
{
    const int flags = O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY; /* A lease would block it. */
    char link[32];
    (void)snprintf(link, sizeof link, "/proc/self/fd/%d", walk->node.descriptor);
    int descriptor = walk->is_settled ? -1 : open(link, flags);
    if (!walk->is_settled && (descriptor >= 0 || errno != ENOENT))
        return descriptor;
    if ((descriptor = open(path, flags)) < 0)
        return descriptor;
    struct stat status;
    if (fstat(descriptor, &status) == 0 && status.st_dev == walk->node.status.st_dev &&
        status.st_ino == walk->node.status.st_ino)
        return descriptor;
    close(descriptor);
    errno = ESTALE;
    return -1;
}

/* A compressed file has few blocks too, but no holes. */
static bool is_too_sparse(int descriptor, const struct stat *file)
{
    return file->st_size > LARGEST_SPARSE_FILE &&
           file->st_blocks < file->st_size / BLOCK_SIZE / SPARSE_RATIO &&
           lseek(descriptor, 0, SEEK_HOLE) < file->st_size;
}

/* The copy has each byte at the same offset. Returns 0 or an errno. */
static int replace_with_copy(struct errand *errand, uint64_t offset, struct guarded_file *file)
{
    int original = file->descriptor;
    file->descriptor = us_open_temporary_file();
    file->facts.is_copy = true;
    int failure = file->descriptor < 0 ? errno : 0;
    uint8_t block[COPIED_AT_ONCE];
    for (ptrdiff_t count; !failure && offset < file->facts.status.size; offset += (uint64_t)count) {
        count = us_read_at(original, block, sizeof block, offset);
        if (count <= 0)
            failure = count ? errno : EIO;
        else if (!us_write_at(file->descriptor, (struct bytes){block, (size_t)count}, offset))
            failure = errno;
        else if (!us_errand_may_enter(errand, errand->place))
            failure = ETIMEDOUT;
    }
    close(original);
    return failure;
}

static int open_for_reading(const struct access *access, const char *path,
                            const struct path_walk *walk, struct guarded_file *file)
{
    const struct stat *status = &walk->node.status;
    if (!S_ISREG(status->st_mode))
        return NOT_REGULAR;
    if (!is_entitled(walk))
        return NOT_ENTITLED;
    bool is_of_others = file->facts.author != TRUSTED_USER;
    if (is_of_others && status->st_size > LARGEST_FILE_OF_OTHERS)
        return TOO_LARGE;
    if ((file->descriptor = reopen(walk, path)) < 0)
        return errno;
    if ((is_of_others || access->guard.is_live) && is_too_sparse(file->descriptor, status))
        return TOO_SPARSE;
    file->facts.birth = us_descriptor_birth(file->descriptor);
    if (!file->facts.is_remote || !access->guard.is_live)
        return 0;
    if ((uint64_t)status->st_size <= access->offset + LARGEST_REMOTE_COPY)
        return replace_with_copy(walk->errand, access->offset, file);
    /* Only root can mount a server, but a user's own program may be behind FUSE. */
    return walk->node.system == FILE_SYSTEM_FUSE ? TOO_LARGE : 0;
}

/* Returns 0 or a failure. */
static int attempt(const struct access *access, const char *path, struct errand *errand,
                   struct guarded_file *file)
{
    struct path_walk walk;
    walk.errand = errand;
    walk.real_path = file->real_path;
    file->descriptor = -1;
    int failure = us_walk_path(&walk, &access->guard, path);
    if (!failure)
        file->facts = facts_of(&walk);
    if (!failure && access->purpose == FOR_READING) {
        failure = open_for_reading(access, path, &walk, file);
    } else if (!failure && access->purpose == FOR_HOLDING) {
        failure = S_ISDIR(walk.node.status.st_mode) && !file->facts.is_remote ? 0 : ENOTDIR;
        file->descriptor = walk.node.descriptor;
        walk.node.descriptor = -1;
    }
    if (failure && file->descriptor >= 0) {
        close(file->descriptor);
        file->descriptor = -1;
    }
    us_end_walk(&walk);
    return failure;
}

/* ---- On other mounts than our own ---- */

struct access_errand {
    struct errand errand;
    struct access access;
    struct guarded_file file;
    int failure;
    char path[];
};

static void run_access(struct errand *errand)
{
    struct access_errand *job = (struct access_errand *)errand;
    job->failure = attempt(&job->access, job->path, errand, &job->file);
}

static void discard_access(struct errand *errand)
{
    struct access_errand *job = (struct access_errand *)errand;
    if (job->file.descriptor >= 0)
        close(job->file.descriptor);
    free(job);
}

static int attempt_in_time(const struct access *access, const char *path, struct guarded_file *file)
{
    size_t path_size = strlen(path) + 1;
    struct access_errand *job = calloc(1, sizeof *job + path_size);
    if (!job)
        return ENOMEM;
    job->errand = (struct errand){.run = run_access, .discard = discard_access};
    job->access = *access;
    memcpy(job->path, path, path_size);
    enum errand_end end = us_run_errand(&job->errand);
    if (end == ERRAND_LEFT_BEHIND)
        return ETIMEDOUT; /* NOLINT(clang-analyzer-unix.Malloc): its thread frees it. */
    int failure = end == ERRAND_DONE ? job->failure : errno;
    *file = job->file;
    free(job);
    return failure;
}

static bool fail(unspool_error *error, const char *path, int failure)
{
    switch (failure) {
    case NOT_REGULAR:
        return us_fail(error, UNSPOOL_ERROR_IO, "%s: not a regular file", path);
    case NOT_ENTITLED:
        return us_fail(error, UNSPOOL_ERROR_IO, "%s: the user who led us to it may not read it",
                       path);
    case TOO_SPARSE:
        return us_fail(error, UNSPOOL_ERROR_LIMIT, "%s: a large file that is mostly holes", path);
    case TOO_LARGE:
        return us_fail(error, UNSPOOL_ERROR_LIMIT, "%s: too large for another user's file", path);
    case ETIMEDOUT:
        return us_fail(error, UNSPOOL_ERROR_IO, "%s: its file system does not answer", path);
    default:
        errno = failure;
        return us_fail_errno(error, path);
    }
}

bool us_access_file(const struct access *access, const char *path, struct guarded_file *file,
                    unspool_error *error)
{
    /* Most paths that are tried do not exist, and most others lie on the root's mount. */
    struct stat status;
    int failure = us_probe_path(AT_FDCWD, path, access->purpose == FOR_STATUS ? &status : NULL);
    if (!failure && access->purpose == FOR_STATUS)
        file->facts.status = status_of(&status); /* It needs no rights, and so no walk. */
    else if (!failure)
        failure = attempt(access, path, NULL, file);
    if (failure == EXDEV)
        failure = attempt_in_time(access, path, file);
    return !failure || fail(error, path, failure);
}
