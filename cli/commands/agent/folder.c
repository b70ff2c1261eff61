#include "folder.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

/* A file has this name until all of it is on the disk. */
static const char partial_name[] = ".interval.partial";

enum {
    NUMBER_DIGITS = 10,
    STAT_BLOCK = 512,
};

/* ---- Listing ---- */

/* As in "0000000042-20260131T020000Z.interval". 0 if the name is any other. */
static uint64_t number_in(const char *name)
{
    static const char pattern[] = "0000000000-00000000T000000Z.interval";
    for (size_t i = 0; i < sizeof pattern; i++) {
        if (pattern[i] == '0' ? name[i] < '0' || name[i] > '9' : name[i] != pattern[i])
            return 0;
    }
    return strtoull(name, NULL, 10);
}

static int is_interval(const struct dirent *entry)
{
    return number_in(entry->d_name) != 0;
}

static bool describe_file(int folder_descriptor, const char *name, struct interval_file *file)
{
    struct stat status;
    if (fstatat(folder_descriptor, name, &status, AT_SYMLINK_NOFOLLOW) != 0 ||
        !S_ISREG(status.st_mode))
        return false;
    uint64_t size = (uint64_t)status.st_size, taken = (uint64_t)status.st_blocks * STAT_BLOCK;
    *file = (struct interval_file){number_in(name), .size = size > taken ? size : taken,
                                   .written = status.st_mtime};
    snprintf(file->name, sizeof file->name, "%.47s", name);
    return true;
}

bool list_intervals(int folder_descriptor, uint64_t after_number, struct interval_file **files,
                    size_t *count)
{
    struct dirent **entries;
    int entry_count = scandirat(folder_descriptor, ".", &entries, is_interval, alphasort);
    *count = 0;
    *files = entry_count < 0 ? NULL : calloc((size_t)entry_count + 1, sizeof **files);
    for (int i = 0; i < entry_count; i++) {
        const char *name = entries[i]->d_name;
        if (*files && number_in(name) > after_number)
            *count += describe_file(folder_descriptor, name, *files + *count);
        free(entries[i]);
    }
    if (entry_count >= 0)
        free((void *)entries);
    return *files != NULL;
}

/* ---- Opening ---- */

static int is_foreign(const struct dirent *entry)
{
    return entry->d_name[0] != '.' && !is_interval(entry);
}

/* A folder that has other uses, such as the user's home, keeps its mode. Our files are private. */
static bool make_private(const struct folder *folder, mode_t mode)
{
    struct dirent **entries;
    int count = scandirat(folder->descriptor, ".", &entries, is_foreign, NULL);
    for (int i = 0; i < count; i++)
        free(entries[i]);
    if (count >= 0)
        free((void *)entries);
    bool is_shared = mode & S_ISVTX;
    return (!count && !is_shared && fchmod(folder->descriptor, S_IRWXU) == 0) ||
           !(mode & (S_IWGRP | S_IWOTH));
}

/* Why the open folder cannot be used, or NULL. */
static const char *find_fault(struct folder *folder)
{
    struct stat status, link;
    if (fstat(folder->descriptor, &status) != 0 || lstat(folder->path, &link) != 0)
        return strerror(errno);
    if (status.st_uid != geteuid() || (link.st_uid != geteuid() && link.st_uid != 0))
        return "it belongs to another user";
    if ((status.st_mode & (S_IRWXG | S_IRWXO)) && !make_private(folder, status.st_mode))
        return "other users can write to it; name a folder of the agent's own";
    if (flock(folder->descriptor, LOCK_EX | LOCK_NB) != 0)
        return errno == EWOULDBLOCK ? "another agent is writing to it" : strerror(errno);
    if (faccessat(folder->descriptor, ".", W_OK, AT_EACCESS) != 0 ||
        !list_intervals(folder->descriptor, 0, &folder->files, &folder->file_count))
        return strerror(errno);
    return NULL;
}

bool open_folder(struct folder *folder)
{
    make_parent_folders(folder->path, S_IRWXU);
    int cause = mkdir(folder->path, S_IRWXU) == 0 || errno == EEXIST ? 0 : errno;
    folder->descriptor = open(folder->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    const char *fault =
        folder->descriptor < 0 ? strerror(cause ? cause : errno) : find_fault(folder);
    if (fault) {
        fail("%s: %s", folder->path, fault);
        return false;
    }
    folder->last_number = folder->file_count ? folder->files[folder->file_count - 1].number : 0;
    return true;
}

/* ---- Writing ---- */

void free_finished_interval(struct finished_interval *interval)
{
    if (interval)
        free(interval->data);
    free(interval);
}

static void name_file(const struct finished_interval *interval, struct interval_file *file)
{
    struct tm start;
    char time[sizeof "20260131T020000Z"] = "";
    strftime(time, sizeof time, "%Y%m%dT%H%M%SZ", gmtime_r(&interval->start, &start));
    snprintf(file->name, sizeof file->name, "%0*" PRIu64 "-%s.interval", NUMBER_DIGITS,
             interval->number, time);
}

/* After a crash or a loss of power, the file is whole or absent. Returns an errno, or 0. */
static int write_file(int folder, const struct finished_interval *interval, const char *name)
{
    unlinkat(folder, partial_name, 0);
    int file = openat(folder, partial_name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (file < 0)
        return errno;
    bool is_written = write_fully(file, interval->data, interval->size) && fsync(file) == 0 &&
                      renameat(folder, partial_name, folder, name) == 0;
    int cause = is_written ? 0 : errno;
    close(file);
    if (is_written)
        fsync(folder);
    else
        unlinkat(folder, partial_name, 0);
    return cause;
}

/* Returns an errno, or 0. */
static int add_file(struct folder *folder, const struct finished_interval *interval)
{
    struct interval_file *files =
        reallocarray(folder->files, folder->file_count + 1, sizeof *files);
    if (!files)
        return ENOMEM;
    folder->files = files;
    struct interval_file named;
    name_file(interval, &named);
    int cause = write_file(folder->descriptor, interval, named.name);
    if (!cause)
        folder->file_count +=
            describe_file(folder->descriptor, named.name, &files[folder->file_count]);
    return cause;
}

/* The newest file always stays, as the next number follows from it. */
static void remove_old_files(struct folder *folder)
{
    uint64_t size = 0;
    for (size_t i = 0; i < folder->file_count; i++)
        size += folder->files[i].size;
    time_t now = time(NULL);
    size_t count = 0;
    for (; count + 1 < folder->file_count; count++) {
        const struct interval_file *file = &folder->files[count];
        if (size <= folder->most_size && difftime(now, file->written) <= folder->most_age)
            break;
        if (unlinkat(folder->descriptor, file->name, 0) != 0 && errno != ENOENT)
            warn_user(folder->shared, "%s/%s cannot be removed: %s", folder->path, file->name,
                      strerror(errno));
        size -= file->size;
    }
    folder->file_count -= count;
    memmove(folder->files, folder->files + count, folder->file_count * sizeof *folder->files);
}

static void drop_first_held(struct folder *folder)
{
    struct finished_interval *first = folder->held;
    folder->held = first->next;
    free_finished_interval(first);
}

/* Not even --quiet hides a loss. */
static void give_up_first_held(struct folder *folder)
{
    struct interval_file named;
    name_file(folder->held, &named);
    fail("%s/%s is lost: %s (%" PRIu64 " lost so far)", folder->path, named.name,
         strerror(folder->failure), ++folder->lost_count);
    drop_first_held(folder);
}

static size_t held_size(const struct folder *folder)
{
    size_t size = 0;
    for (const struct finished_interval *held = folder->held; held; held = held->next)
        size += sizeof *held + held->size;
    return size;
}

void hold_interval(struct folder *folder, struct finished_interval *interval)
{
    struct finished_interval **end = &folder->held;
    while (*end)
        end = &(*end)->next;
    interval->number = ++folder->last_number;
    interval->next = NULL;
    *end = interval;
}

/*
 * Older intervals are not removed to make room on a full disk. Whatever filled it would take that
 * room too, until none was left.
 */
bool store_intervals(struct folder *folder)
{
    bool had_failed = folder->failure, has_added = false;
    while (folder->held && !(folder->failure = add_file(folder, folder->held))) {
        drop_first_held(folder);
        has_added = true;
    }
    remove_old_files(folder);
    if (folder->failure && !had_failed)
        fail("%s: %s; intervals wait in memory until they can be written", folder->path,
             strerror(folder->failure));
    else if (had_failed && !folder->failure)
        warn_user(folder->shared, "%s: the intervals that waited are written now", folder->path);
    while (folder->held && held_size(folder) > folder->most_held_size)
        give_up_first_held(folder);
    return has_added;
}

bool close_folder(struct folder *folder)
{
    while (folder->held)
        give_up_first_held(folder);
    free(folder->files);
    if (folder->descriptor >= 0)
        close(folder->descriptor);
    return !folder->lost_count;
}
