#include "jit/jit_file.h"

#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"

#define LARGEST_JIT_FILE (SIZE_MAX / 4 < UINT32_MAX ? SIZE_MAX / 4 : UINT32_MAX + (size_t)1)

enum {
    COST_OF_ENTRY = 256, /* Its change, its code and its region, without its name. */
    LONGEST_USUAL_ENTRY = 64 << 10,
};

void us_warn_of_jit_file(struct jit_file *file, const char *trouble)
{
    if (!file->has_warned)
        us_warn(&file->warner, "%s: %s", file->path, trouble);
    file->has_warned = true;
}

#ifdef _WIN32
bool us_trust_owner_of(struct jit_file *file, const char *path)
{
    (void)file, (void)path;
    return false;
}

bool us_is_strangers_log(const struct jit_file *file, const char *path)
{
    (void)file, (void)path;
    return false;
}
#else
/* Root's recordings and dumps are of everyone's processes. */
bool us_trust_owner_of(struct jit_file *file, const char *path)
{
    struct stat status;
    bool exists = stat(path, &status) == 0;
    file->other_owner = geteuid() == 0 ? ANY_USER : exists ? status.st_uid : TRUSTED_USER;
    return exists;
}

/* As /tmp is. A file in any other folder was put there by someone whom the user relies on. */
static bool is_in_shared_folder(const char *path)
{
    struct text folder = {0};
    us_text_format(&folder, "%.*s.", (int)(us_path_base_name(path) - path), path);
    struct stat status;
    bool is_shared = folder.failed || stat(us_text_string(&folder), &status) != 0 ||
                     ((status.st_mode & S_ISVTX) && (status.st_mode & S_IWOTH));
    us_text_free(&folder);
    return is_shared;
}

bool us_is_strangers_log(const struct jit_file *file, const char *path)
{
    struct stat status;
    return !file->guard.is_on && file->other_owner != ANY_USER && lstat(path, &status) == 0 &&
           status.st_uid != 0 && status.st_uid != geteuid() && status.st_uid != file->other_owner &&
           is_in_shared_folder(path);
}
#endif

/* Anyone can put a file with the pid of another's process in /tmp, or leave an old one there. */
bool us_open_jit_file(struct jit_file *file, const char *path, struct guarded_file *opened,
                      unspool_error *error)
{
    if (!us_guarded_open(&file->guard, path, file->done_size, opened, error))
        return false;
    const struct file_facts *facts = &opened->facts;
    file->author = facts->author;
    bool is_of_third_user = file->has_writer && !facts->is_contained &&
                            facts->owner != TRUSTED_USER && facts->owner != file->guard.user;
    file->is_unusable = is_of_third_user || us_is_strangers_log(file, path);
    if (!file->is_unusable)
        return true;
    us_close_file(opened->descriptor);
    return us_fail(error, UNSPOOL_ERROR_IO, "%s: it belongs to another user%s", path,
                   is_of_third_user ? " than the process" : ", so it may be of another process");
}

/* Another user's log gets only half of the room, so that some is left for the rest. */
static bool has_room(struct jit_file *file, uint64_t size)
{
    const struct guard *guard = &file->guard;
    bool is_ours = file->author == TRUSTED_USER;
    if (!guard->is_on || !guard->memory_limit || (is_ours && !guard->is_live))
        return true;
    file->is_too_large |= size + file->reread_size > guard->memory_limit / (is_ours ? 1 : 2);
    if (file->is_too_large)
        us_warn(&file->warner, "%s: it needs too much memory, so its code has no more names",
                file->path);
    return !file->is_too_large;
}

bool us_has_room_for_entry(struct jit_file *file, const struct jit_changes *changes)
{
    return has_room(file, file->size + (uint64_t)changes->list.count * COST_OF_ENTRY);
}

static bool read_rest(struct jit_file *file, int descriptor, uint64_t size, bool is_finished,
                      struct text *rest, unspool_error *error)
{
    uint64_t unfinished = file->size - MIN(file->size, file->done_size);
    if (file->guard.is_on && unfinished && size == file->size && !is_finished)
        return true;
    file->size = file->done_size;
    if (size <= file->done_size)
        return true;
    /* An entry that never ends is read again each time that it grows. */
    if (unfinished > LONGEST_USUAL_ENTRY)
        file->reread_size += unfinished;
    if (!has_room(file, size))
        return true;
    if (size - file->done_size > LARGEST_JIT_FILE)
        return us_fail(error, UNSPOOL_ERROR_LIMIT, "%s: larger than %zu MB", file->path,
                       (size_t)(LARGEST_JIT_FILE >> 20));
    bool is_read = us_file_read_open(descriptor, file->path, file->done_size,
                                     (size_t)(size - file->done_size), rest, error);
    file->size += rest->size;
    return is_read;
}

static bool open_and_read(struct jit_file *file, bool is_finished, struct text *rest,
                          unspool_error *error)
{
    struct stat status;
    if (file->held && fstat(*file->held, &status) == 0)
        return read_rest(file, *file->held, (uint64_t)status.st_size, is_finished, rest, error);
    struct guarded_file opened;
    if (!us_open_jit_file(file, file->detour ? file->detour : file->path, &opened, error))
        return false;
    bool is_read =
        read_rest(file, opened.descriptor, opened.facts.status.size, is_finished, rest, error);
    us_close_file(opened.descriptor);
    return is_read;
}

bool us_read_jit_file(struct jit_file *file, bool is_finished, struct text *rest)
{
    unspool_error error;
    bool is_read = file->is_too_large || open_and_read(file, is_finished, rest, &error);
    file->is_unusable = !is_read && (file->is_unusable || file->guard.is_on) &&
                        error.status != UNSPOOL_ERROR_NO_FILE;
    if (is_read || error.status == UNSPOOL_ERROR_NO_FILE)
        return true;
    if (error.status == UNSPOOL_ERROR_NO_MEMORY)
        return false;
    if (!file->has_warned)
        us_warn(&file->warner, "%s", error.message);
    file->has_warned = true;
    return true;
}
