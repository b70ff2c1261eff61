#include "base/linux/path_walk.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>

#include "base/map.h"

enum {
    MOST_LINKS = 40, /* As in the kernel. */
};

/* ---- System calls ---- */

/* Fails with EXDEV rather than leave the folder's mount, and before Linux 5.6 always. */
static int open_on_same_mount(int folder, const char *path, int flags)
{
    /* As in <linux/openat2.h>, which musl's compilers may lack. */
    enum {
        OPENAT2 = 437,
        NO_XDEV = 1,
    };
    const uint64_t how[] = {(uint64_t)(flags | O_PATH | O_CLOEXEC), 0, NO_XDEV};
    int descriptor = (int)syscall(OPENAT2, folder, path, how, sizeof how);
    if (descriptor < 0 && (errno == ENOSYS || errno == EPERM))
        errno = EXDEV;
    return descriptor;
}

int us_probe_path(int folder, const char *path, struct stat *status)
{
    int descriptor = open_on_same_mount(folder, path, 0);
    if (descriptor < 0)
        return errno;
    int failure = status && fstat(descriptor, status) != 0 ? errno : 0;
    close(descriptor);
    return failure;
}

static enum file_system file_system_of(int descriptor)
{
    struct statfs system = {0};
    fstatfs(descriptor, &system);
    switch ((uint32_t)system.f_type) {
    case 0x9fa0:
        return FILE_SYSTEM_PROC;
    case 0: /* It gave no answer. */
    case 0x65735546:
        return FILE_SYSTEM_FUSE;
    case 0x6969:     /* NFS */
    case 0xff534d42: /* CIFS */
    case 0xfe534d42: /* SMB2 */
    case 0x01021997: /* 9P */
    case 0x00c36400: /* Ceph */
    case 0x5346414f: /* OpenAFS */
    case 0x6b414653: /* kAFS */
    case 0x0bd00bd0: /* Lustre */
        return FILE_SYSTEM_NETWORK;
    default:
        return FILE_SYSTEM_LOCAL;
    }
}

/* A file's device, without asking its server, which may be dead. 0 if it is unknown. */
static dev_t cached_device_of(int descriptor)
{
#ifdef STATX_BTIME
    struct statx status;
    if (statx(descriptor, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, 0, &status) == 0)
        return makedev(status.stx_dev_major, status.stx_dev_minor);
#endif
    (void)descriptor;
    return 0;
}

/* ---- Steps ---- */

static void close_node(struct walk_node *node)
{
    if (node->descriptor >= 0)
        close(node->descriptor);
    node->descriptor = -1;
}

/* If a server does not answer, its whole device is stuck. On a local one, only that name is. */
static uint64_t place_of(const struct walk_node *folder, const char *name)
{
    if (folder->system >= FILE_SYSTEM_NETWORK)
        return folder->status.st_dev;
    return hash_mix(hash_mix(folder->status.st_dev) ^ folder->status.st_ino) ^
           us_hash_bytes(bytes_of_string(name));
}

/* The caller closes `next`, even after a failure. Returns 0 or an errno. */
static int open_node(struct path_walk *walk, const char *name, int flags, struct walk_node *next)
{
    const struct walk_node *folder = &walk->node;
    struct errand *errand = walk->errand;
    bool is_start = folder->descriptor == AT_FDCWD;
    *next = (struct walk_node){.descriptor = -1, .system = folder->system};
    if (errand && !us_errand_may_enter(errand, place_of(folder, name)))
        return ETIMEDOUT;
    next->descriptor = errand ? openat(folder->descriptor, name, flags | O_PATH | O_CLOEXEC)
                              : open_on_same_mount(folder->descriptor, name, flags);
    if (next->descriptor < 0)
        return errno;
    if (errand) {
        dev_t device = cached_device_of(next->descriptor);
        if (is_start || device != folder->status.st_dev) {
            if (device && !us_errand_may_enter(errand, device))
                return ETIMEDOUT;
            next->system = file_system_of(next->descriptor);
            if (next->system < FILE_SYSTEM_NETWORK)
                errand->place = place_of(folder, name);
        }
    }
    return fstat(next->descriptor, &next->status) == 0 ? 0 : errno;
}

static void move_to(struct path_walk *walk, struct walk_node next)
{
    close_node(&walk->folder);
    walk->folder = walk->node;
    walk->node = next;
}

static bool is_same_node(const struct stat *one, const struct stat *other)
{
    return one->st_dev == other->st_dev && one->st_ino == other->st_ino;
}

static int restart(struct path_walk *walk, bool is_absolute)
{
    struct walk_node start = walk->root;
    int failure = 0;
    if (start.descriptor >= 0) {
        start.descriptor = fcntl(start.descriptor, F_DUPFD_CLOEXEC, 0);
        failure = start.descriptor < 0 ? errno : 0;
    } else {
        move_to(walk, (struct walk_node){.descriptor = AT_FDCWD});
        failure = open_node(walk, is_absolute ? "/" : ".", 0, &start);
    }
    move_to(walk, start);
    walk->admitted = is_absolute ? ANY_USER : TRUSTED_USER;
    if (is_absolute || !getcwd(walk->real_path, PATH_MAX))
        (void)snprintf(walk->real_path, PATH_MAX, "%s", is_absolute ? "" : ".");
    return failure;
}

static int add_to_real_path(char *path, const char *name)
{
    char *last = strrchr(path, '/');
    size_t size = last && !last[1] ? (size_t)(last - path) : strlen(path);
    if (strcmp(name, "..") != 0)
        return (size_t)snprintf(path + size, PATH_MAX - size, "/%s", name) < PATH_MAX - size
                   ? 0
                   : ENAMETOOLONG;
    if (last)
        *last = '\0';
    return 0;
}

/* ---- Links ---- */

/* Whether a process has our root folder. The walk must be in its /proc/PID, or one level below. */
static bool has_our_root(struct path_walk *walk)
{
    struct walk_node theirs;
    struct stat ours;
    int failure = open_node(walk, "root", 0, &theirs);
    if (failure == ENOENT)
        failure = open_node(walk, "../root", 0, &theirs);
    close_node(&theirs);
    return !failure && stat("/", &ours) == 0 && is_same_node(&ours, &theirs.status);
}

/*
 * The links of /proc/PID lead to a process's own files, whatever their text says. Below a folder of
 * its own, links and ".." mean what they mean to the process, and it may have mounted anything.
 */
static int enter_process(struct path_walk *walk, const char *target)
{
    uint32_t owner = user_of_uid(walk->node.status.st_uid);
    walk->may_enter_process = walk->is_settled = false;
    walk->is_contained = !has_our_root(walk);
    struct walk_node next;
    int failure = open_node(walk, walk->name, 0, &next);
    move_to(walk, next);
    walk->admitted = ANY_USER;
    (void)snprintf(walk->real_path, PATH_MAX, "%s", target);
    if (failure || !S_ISDIR(next.status.st_mode))
        return failure;
    walk->chooser = lesser_user(walk->chooser, owner);
    walk->root = next;
    walk->root.descriptor = fcntl(next.descriptor, F_DUPFD_CLOEXEC, 0);
    return walk->root.descriptor < 0 ? errno : 0;
}

static int follow_link(struct path_walk *walk, const struct walk_node *link)
{
    char target[PATH_MAX];
    ssize_t size = readlinkat(link->descriptor, "", target, sizeof target - 1);
    if (size < 0)
        return errno;
    target[size] = '\0';
    if (++walk->link_count > MOST_LINKS)
        return ELOOP;
    if (link->system == FILE_SYSTEM_PROC && *target == '/' && walk->may_enter_process)
        return enter_process(walk, target);

    uint32_t owner = user_of_uid(link->status.st_uid);
    walk->chooser = lesser_user(walk->chooser, owner);
    walk->may_enter_process &= owner == TRUSTED_USER;
    size_t rest_size = strlen(walk->rest) + 1;
    if ((size_t)size + rest_size > sizeof walk->rest)
        return ENAMETOOLONG;
    memmove(walk->rest + size, walk->rest, rest_size);
    memcpy(walk->rest, target, (size_t)size);
    return *target == '/' ? restart(walk, true) : 0;
}

/* ---- The walk ---- */

uint32_t us_writer_of(const struct stat *file)
{
    uint32_t owner = user_of_uid(file->st_uid);
    bool has_other_group = (file->st_mode & S_IWGRP) && file->st_gid && file->st_gid != getegid();
    return (file->st_mode & S_IWOTH) || (owner == TRUSTED_USER && has_other_group) ? ANY_USER
                                                                                   : owner;
}

static bool may_be_replaced(const struct stat *entry, const struct stat *folder)
{
    if (folder->st_mode & S_ISVTX)
        return lesser_user(user_of_uid(entry->st_uid), user_of_uid(folder->st_uid)) != TRUSTED_USER;
    return us_writer_of(folder) != TRUSTED_USER;
}

/* A folder that not everyone may search admits only its owner. */
static void narrow_admitted(struct path_walk *walk)
{
    const struct stat *folder = &walk->node.status;
    uint32_t owner = folder->st_uid;
    if ((folder->st_mode & (S_IXGRP | S_IXOTH)) != (S_IXGRP | S_IXOTH))
        walk->admitted = walk->admitted == ANY_USER || walk->admitted == owner ? user_of_uid(owner)
                                                                               : TRUSTED_USER;
}

static int step(struct path_walk *walk)
{
    if (!S_ISDIR(walk->node.status.st_mode))
        return ENOTDIR;
    bool is_at_root =
        walk->root.descriptor >= 0 && is_same_node(&walk->node.status, &walk->root.status);
    if (!*walk->name || strcmp(walk->name, ".") == 0 ||
        (is_at_root && strcmp(walk->name, "..") == 0))
        return 0;
    narrow_admitted(walk);
    /* Only O_DIRECTORY makes an automounter mount what lies there. */
    struct walk_node next;
    int failure = open_node(walk, walk->name, O_NOFOLLOW | (*walk->rest ? O_DIRECTORY : 0), &next);
    if (failure == ENOTDIR)
        failure = open_node(walk, walk->name, O_NOFOLLOW, &next);
    walk->is_settled &= !may_be_replaced(&next.status, &walk->node.status);
    if (failure || S_ISLNK(next.status.st_mode)) {
        failure = failure ? failure : follow_link(walk, &next);
        close_node(&next);
        return failure;
    }
    move_to(walk, next);
    return add_to_real_path(walk->real_path, walk->name);
}

int us_walk_path(struct path_walk *walk, const struct guard *guard, const char *path)
{
    walk->node = walk->folder = walk->root = (struct walk_node){.descriptor = -1};
    walk->chooser = guard->user;
    walk->may_enter_process = !guard->is_from_file;
    walk->is_contained = false;
    walk->is_settled = true;
    walk->link_count = 0;
    *walk->name = '\0';
    if (snprintf(walk->rest, sizeof walk->rest, "%s", path) >= PATH_MAX)
        return ENAMETOOLONG;
    int failure = *path ? restart(walk, *path == '/') : ENOENT;
    while (!failure && *walk->rest) {
        const char *name = walk->rest + strspn(walk->rest, "/");
        size_t size = strcspn(name, "/");
        if (size > NAME_MAX)
            return ENAMETOOLONG;
        memcpy(walk->name, name, size);
        walk->name[size] = '\0';
        memmove(walk->rest, name + size, strlen(name + size) + 1);
        failure = step(walk);
    }
    return failure;
}

void us_end_walk(struct path_walk *walk)
{
    close_node(&walk->node);
    close_node(&walk->folder);
    close_node(&walk->root);
}
