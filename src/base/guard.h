/*
 * Opening a file that another user's process led us to, without lending it our privileges and
 * without waiting for ever. The rule: a path is followed with the rights of whoever chose it, be
 * that a process, the owner of a symlink on the way, or the owner of the file that holds the name.
 *
 * A guard is on only in a process that may read others' files, on Linux. With one that is off,
 * these functions do what those of file.h do.
 */
#ifndef UNSPOOL_BASE_GUARD_H
#define UNSPOOL_BASE_GUARD_H

#include "base/file.h"
#include "base/system.h"

/* A user is a uid, or one of these. */
#define TRUSTED_USER UINT32_C(0) /* Root, or ourselves. */
#define ANY_USER UINT32_MAX      /* Unknown, so with only the rights that everyone has. */

/* A zeroed one is off. */
struct guard {
    bool is_on;
    bool is_live;      /* Files on FUSE or a network are copied, as a page fault cannot time out. */
    bool is_from_file; /* The path was read from a file, so it may not pass /proc's links. */
    uint32_t user;     /* Who chose the path. */
    size_t memory_limit; /* For what a file unpacks to. 0 for none. */
};

/* What a guard has learnt of a file. All zeros if it was off. */
struct file_facts {
    struct file_status status;
    struct file_birth birth;
    uint32_t owner;
    uint32_t author;    /* Who may have written it: its owner, unless that means nothing. */
    bool is_unreadable; /* To others, by its own mode. */
    bool is_private;    /* The same, or by a folder that it lies in. */
    bool is_contained;  /* It was reached through a process that has another root than ours. */
    bool is_remote;     /* It lies on FUSE or a network. */
    bool is_copy;       /* The descriptor is of a temporary copy. */
};

struct guarded_file {
    int descriptor;
    struct file_facts facts;
    char real_path[4096]; /* Without symlinks, as its own container sees it. */
};

/* With our own rights. It is on if we are privileged. */
struct guard us_new_guard(void);

static inline struct guard with_our_rights(struct guard guard)
{
    guard.user = TRUSTED_USER;
    guard.is_from_file = false;
    return guard;
}

/* The effective user of a process. Returns false if it is gone, or the guard is off. */
bool us_find_process_user(const struct guard *guard, int32_t pid, uint32_t *user);

/* The user with only the rights that both have. */
static inline uint32_t lesser_user(uint32_t one, uint32_t other)
{
    return one == TRUSTED_USER ? other : other == TRUSTED_USER || other == one ? one : ANY_USER;
}

/* It checks no rights, so nothing of the status may be shown. */
bool us_guarded_status(const struct guard *guard, const char *path, struct file_status *status);

static inline bool guarded_file_exists(const struct guard *guard, const char *path)
{
    return us_guarded_status(guard, path, &(struct file_status){0});
}

/*
 * Opens a regular file, of which only the bytes from `offset` on will be read. The caller closes
 * the descriptor. With a guard that is off, the size is the only fact.
 */
bool us_guarded_open(const struct guard *guard, const char *path, uint64_t offset,
                     struct guarded_file *file, unspool_error *error);

/* As us_file_map(). `file` is left without a descriptor. */
bool us_guarded_map(const struct guard *guard, const char *path, struct guarded_file *file,
                    struct bytes *contents, unspool_error *error);

/* Gives a descriptor that only keeps a folder within reach, or -1. The caller closes it. */
int us_guarded_folder(const struct guard *guard, const char *path);

/* A quick test that never waits. False says nothing. */
bool us_is_surely_missing(int folder, const char *path);

#endif
