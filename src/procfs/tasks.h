/* What /proc shows of a process's threads. */
#ifndef UNSPOOL_PROCFS_TASKS_H
#define UNSPOOL_PROCFS_TASKS_H

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/file.h"

/*
 * A file of /proc/TID, in place of what `contents` held. It is empty if it cannot be read, as when
 * the thread has ended. Only a lack of memory marks `contents` as failed.
 */
static inline struct bytes read_task_file(int32_t tid, const char *name, struct text *contents)
{
    enum {
        LARGEST_TASK_FILE = 256 << 20
    };
    char path[64];
    (void)snprintf(path, sizeof path, "/proc/%" PRId32 "/%s", tid, name);
    contents->size = 0;
    unspool_error error;
    if (us_file_read(path, LARGEST_TASK_FILE, contents, &error))
        return text_bytes(contents);
    contents->failed |= error.status == UNSPOOL_ERROR_NO_MEMORY;
    return (struct bytes){0};
}

/* The folder with an entry for each thread of a process, or with -1 for each process. */
static inline DIR *open_task_list(int32_t pid, unspool_error *error)
{
    char path[64] = "/proc";
    if (pid >= 0)
        (void)snprintf(path, sizeof path, "/proc/%" PRId32 "/task", pid);
    DIR *folder = opendir(path);
    if (!folder && (errno == ENOENT || errno == ESRCH))
        us_fail(error, UNSPOOL_ERROR_NO_FILE, "there is no process %" PRId32, pid);
    else if (!folder)
        us_fail_errno(error, path);
    return folder;
}

#endif
