#include "draft.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    LEAST_ROOM = 4096,
    COPIED_AT_ONCE = 256 << 10,
    MOST_NUMBERED_NAMES = 1000,
    SPARE_FOLDER_COUNT = 2,
};

/* ---- Signals ---- */

/* A handler on another thread may be reading one path while the next is written. */
static char announced_paths[2][PATH_MAX];
static _Atomic(const char *) announced_path;
static atomic_bool has_data;

static void announce_on_signals(const char *path)
{
    char *copy = announced_paths[announced_path == announced_paths[0]];
    snprintf(copy, PATH_MAX, "%s", path);
    announced_path = copy;
}

void abandon_draft(int signal_number)
{
    static const char start[] = "unspool: interrupted; what was recorded is in ";
    const char *path = announced_path;
    struct pollfd messages = {.fd = STDERR_FILENO, .events = POLLOUT};
    if (path && !has_data) {
        unlink(path);
    } else if (path && poll(&messages, 1, 0) > 0) { /* A stalled stderr must not keep us alive. */
        (void)!write(STDERR_FILENO, start, strlen(start));
        (void)!write(STDERR_FILENO, path, strlen(path));
        (void)!write(STDERR_FILENO, "\n", 1);
    }
    abandon_destination(signal_number);
}

/* ---- Making the file ---- */

static const char *spare_folder(size_t index)
{
    const char *chosen = getenv("TMPDIR");
    return index ? "." : chosen && *chosen ? chosen : "/tmp";
}

/* These functions set errno on failure. */

static void discard(struct draft *draft)
{
    int cause = errno;
    if (draft->descriptor >= 0) {
        unlink(draft->path);
        close(draft->descriptor);
    }
    free(draft->path);
    draft->path = NULL;
    draft->descriptor = -1;
    errno = cause;
}

/* Takes over `path`, which is NULL if memory ran out. It never opens a file that exists. */
static bool create(struct draft *draft, char *path)
{
    static const char zeros[LEAST_ROOM];
    draft->path = path;
    draft->descriptor = path ? open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600) : -1;
    if (draft->descriptor >= 0 && write_fully_at(draft->descriptor, 0, zeros, sizeof zeros) &&
        ftruncate(draft->descriptor, 0) == 0)
        return true;
    discard(draft);
    return false;
}

/* The folder is the first `length` bytes of `folder`. With 0, it is the current one. */
static bool create_in(struct draft *draft, const char *folder, size_t length)
{
    const char *slash = length && folder[length - 1] != '/' ? "/" : "";
    for (unsigned number = 1; number <= MOST_NUMBERED_NAMES; number++) {
        char suffix[16] = "", *path;
        if (number > 1)
            snprintf(suffix, sizeof suffix, "-%u", number);
        if (asprintf(&path, "%.*s%s%s.unfinished%s.data", (int)length, folder, slash, draft->stem,
                     suffix) < 0)
            return false;
        if (create(draft, path))
            return true;
        if (errno != EEXIST)
            break;
    }
    return false;
}

static bool create_in_spare_folder(struct draft *draft, size_t index)
{
    draft->is_beside_output = false;
    return create_in(draft, spare_folder(index), strlen(spare_folder(index)));
}

bool open_draft(struct draft *draft, const struct destination *output, bool is_the_output,
                const struct shared_options *shared)
{
    const char *path = output->final_path, *name = path ? basename(path) : NULL;
    *draft = (struct draft){
        .output_name = output->name, .shared = shared, .descriptor = -1, .is_beside_output = true};
    snprintf(draft->stem, sizeof draft->stem, "%s", name ? name : "unspool");
    if (path) {
        if (!(is_the_output && create(draft, strdup(path))) &&
            !create_in(draft, path, (size_t)(name - path))) {
            fail("%s: %s", output->name, strerror(errno));
            return false;
        }
    } else if (!create_in_spare_folder(draft, 0)) {
        int cause = errno;
        if (!create_in_spare_folder(draft, 1)) {
            fail("a temporary file in %s: %s; set TMPDIR to another folder", spare_folder(0),
                 strerror(cause));
            return false;
        }
    }
    announce_on_signals(draft->path);
    catch_ending_signals(abandon_draft);
    return true;
}

/* ---- Moving it ---- */

/* Whether its path still leads to it. */
static bool is_in_place(const struct draft *draft)
{
    struct stat open, named;
    return fstat(draft->descriptor, &open) == 0 && stat(draft->path, &named) == 0 &&
           is_same_inode(&open, &named);
}

static bool is_deleted(const struct draft *draft)
{
    struct stat status;
    return fstat(draft->descriptor, &status) == 0 && status.st_nlink == 0;
}

static bool shares_disk_with(const struct draft *draft, const char *folder)
{
    struct stat file, other;
    return fstat(draft->descriptor, &file) == 0 && stat(folder, &other) == 0 &&
           file.st_dev == other.st_dev;
}

/* Appends all of the draft to a descriptor. Sets errno on failure. */
static bool copy_out(const struct draft *draft, int descriptor)
{
    static char buffer[COPIED_AT_ONCE]; /* Only one thread at a time uses a draft. */
    off_t offset = 0;
    for (ssize_t size; (size = pread(draft->descriptor, buffer, sizeof buffer, offset));
         offset += size) {
        if (size < 0 || !write_fully(descriptor, buffer, (size_t)size))
            return false;
    }
    return true;
}

static void release(struct draft *draft, bool is_kept)
{
    if (draft->path && !is_kept && is_in_place(draft))
        unlink(draft->path);
    close(draft->descriptor);
    free(draft->path);
}

struct failed_write {
    uint64_t offset;
    const void *data;
    size_t size;
};

/* Moves to the first spare folder that has room for the draft, and for `failed` if not NULL. */
static bool move_to_spare_folder(struct draft *draft, const struct failed_write *failed)
{
    for (size_t i = 0; i < SPARE_FOLDER_COUNT; i++) {
        struct draft moved = *draft;
        if ((failed && shares_disk_with(draft, spare_folder(i))) ||
            !create_in_spare_folder(&moved, i))
            continue;
        if (copy_out(draft, moved.descriptor) &&
            (!failed ||
             write_fully_at(moved.descriptor, failed->offset, failed->data, failed->size))) {
            announce_on_signals(moved.path);
            release(draft, false);
            draft->path = moved.path;
            draft->descriptor = moved.descriptor;
            draft->is_beside_output = false;
            return true;
        }
        discard(&moved);
    }
    return false;
}

bool write_to_draft(void *context, uint64_t offset, const void *data, size_t size)
{
    struct draft *draft = context;
    if (!draft->is_stranded && is_deleted(draft)) {
        draft->is_stranded = !move_to_spare_folder(draft, NULL);
        if (!draft->is_stranded)
            warn_user(draft->shared, "the recording's file was deleted, so it goes on in %s",
                      draft->path);
    }
    if (write_fully_at(draft->descriptor, offset, data, size)) {
        has_data |= offset == 0; /* The header is written once there is something to read. */
        return true;
    }
    int cause = errno;
    /* A limit on the size of files holds in every folder. */
    if (!draft->failure && cause != EFBIG &&
        move_to_spare_folder(draft, &(struct failed_write){offset, data, size})) {
        warn_user(draft->shared, "%s: %s, so the recording goes on in %s", draft->output_name,
                  strerror(cause), draft->path);
        return true;
    }
    draft->failure = draft->failure ? draft->failure : cause;
    return false;
}

/* ---- Its end ---- */

/* Some file systems, such as NFS, report a failed write only when a descriptor is closed. */
static bool flush(const struct draft *draft)
{
    int copy = dup(draft->descriptor);
    return copy < 0 || close(copy) == 0;
}

int deliver_draft(struct draft *draft, struct destination *output)
{
    if (draft->is_beside_output && is_in_place(draft)) {
        if (!flush(draft) || (strcmp(draft->path, output->final_path) != 0 &&
                              !move_to_destination(output, draft->path)))
            return fail("%s: %s", output->name, strerror(errno));
        announced_path = NULL;
        free(draft->path);
        draft->path = NULL;
        return EXIT_DONE;
    }
    if (!begin_destination(output))
        return EXIT_FAILED;
    return copy_out(draft, output->descriptor) ? EXIT_DONE
                                               : status_of_failed_write(output->name, errno);
}

const char *rescue_draft(struct draft *draft)
{
    if (!has_data || !draft->path)
        return NULL;
    if (is_in_place(draft) || move_to_spare_folder(draft, NULL))
        return draft->path;
    fail("the recording's file is gone, and neither %s nor the current folder can take a copy",
         spare_folder(0));
    return NULL;
}

void close_draft(struct draft *draft, bool is_kept)
{
    announced_path = NULL;
    release(draft, is_kept);
}
