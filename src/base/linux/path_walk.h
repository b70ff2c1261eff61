/*
 * Follows a path one name at a time, by descriptors, to learn who had a say in where it leads and
 * who could get there. Nothing is opened for reading, so a FIFO or a device is never touched.
 */
#ifndef UNSPOOL_BASE_LINUX_PATH_WALK_H
#define UNSPOOL_BASE_LINUX_PATH_WALK_H

#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/guard.h"
#include "base/linux/errand.h"

static inline uint32_t user_of_uid(uid_t uid)
{
    return !uid || uid == geteuid() ? TRUSTED_USER : uid;
}

/* Who may write a file, or in a folder. */
uint32_t us_writer_of(const struct stat *file);

enum file_system {
    FILE_SYSTEM_LOCAL,
    FILE_SYSTEM_PROC,
    FILE_SYSTEM_NETWORK,
    FILE_SYSTEM_FUSE,
};

/* A file or a folder, open with O_PATH. */
struct walk_node {
    int descriptor;
    struct stat status;
    enum file_system system;
};

struct path_walk {
    /* Without one, the walk keeps to the mount that it starts on, and fails with EXDEV. */
    struct errand *errand;

    struct walk_node node;   /* Where it is. */
    struct walk_node folder; /* Where it was a step before. */
    struct walk_node root;   /* Of the process that it went through, or of none. */
    char name[NAME_MAX + 1]; /* Of `node` in `folder`. */

    uint32_t chooser; /* Who had a say in the path: the guard's user, and the owners of links. */
    /* Who else than trusted users may search every folder so far: a uid, or ANY_USER for all. */
    uint32_t admitted;
    bool is_settled; /* Only trusted users can change where the path leads. */
    bool may_enter_process, is_contained;
    unsigned link_count;
    char rest[2 * PATH_MAX];
    char *real_path; /* PATH_MAX bytes. */
};

/*
 * Whether a path leads anywhere: 0 or an errno, which is EXDEV if it leaves the folder's mount.
 * `status` may be NULL.
 */
int us_probe_path(int folder, const char *path, struct stat *status);

/* Set `errand` and `real_path` first. Returns 0 or an errno. It must be ended in either case. */
int us_walk_path(struct path_walk *walk, const struct guard *guard, const char *path);
void us_end_walk(struct path_walk *walk);

#endif
