/* Small questions about paths. */
#include <limits.h>
#include <string.h>

#include "cli.h"

const char *path_of_input(const char *operand)
{
    return strcmp(operand, "-") == 0 ? "/dev/stdin" : operand;
}

mode_t kind_of_file(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 ? status.st_mode & S_IFMT : 0;
}

bool is_same_inode(const struct stat *one, const struct stat *other)
{
    return one->st_dev == other->st_dev && one->st_ino == other->st_ino;
}

bool is_same_file(const char *path, const char *other_path)
{
    struct stat one, other;
    return stat(path, &one) == 0 && stat(other_path, &other) == 0 && S_ISREG(one.st_mode) &&
           is_same_inode(&one, &other);
}

void make_parent_folders(const char *path, mode_t mode)
{
    char parent[PATH_MAX];
    snprintf(parent, sizeof parent, "%s", path);
    for (char *slash = parent; *slash && (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        mkdir(parent, mode);
    }
}
