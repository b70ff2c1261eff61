#include "base/file_watch.h"

#include <stdlib.h>

#include "base/map.h"
#include "base/spare_heap.h"

enum {
    FRONT_SIZE = 1024,
};

bool us_file_watch(struct file_watch *watch, const char *path, struct bytes contents)
{
    return us_file_watch_guarded(watch, &(struct guard){0}, path, &(struct file_facts){0},
                                 contents);
}

bool us_file_watch_guarded(struct file_watch *watch, const struct guard *guard, const char *path,
                           const struct file_facts *facts, struct bytes contents)
{
    bool is_copy = facts->is_copy || us_file_heap_size(contents);
    watch->guard = *guard;
    watch->status = facts->status;
    /* A copy cannot change. A crash report is soon over, and on Windows stat() takes the process's
     * heap. */
    if (is_copy || us_spare_heap_is_in_use() ||
        (!guard->is_on && !us_file_status(path, &watch->status)))
        return true;
    watch->path = strdup(path);
    watch->front = bytes_slice(contents, 0, FRONT_SIZE);
    watch->front_hash = us_hash_bytes(watch->front);
    return watch->path != NULL;
}

bool us_file_is_intact(const struct file_watch *watch, unspool_error *error)
{
    const struct file_status *then = &watch->status;
    struct file_status now;
    if (!watch->path || !us_guarded_status(&watch->guard, watch->path, &now) ||
        now.device != then->device || now.inode != then->inode)
        return true;
    /* A new link or mode changes ctime alone, but so does `cp -p` of a file with the same mtime. */
    if (now.size == then->size && now.written == then->written &&
        (now.changed == then->changed || us_hash_bytes(watch->front) == watch->front_hash))
        return true;
    return us_fail(error, UNSPOOL_ERROR_IO, "%s: the file %s while it was in use", watch->path,
                   now.size < then->size ? "shrank" : "was overwritten");
}

void us_file_watch_free(struct file_watch *watch)
{
    free(watch->path);
    *watch = (struct file_watch){0};
}
