#include "base/guard.h"

#include <unistd.h>

#ifdef __linux__
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/syscall.h>

#include "base/linux/guarded_access.h"

static bool may_read_any_file(void)
{
    /* As in <linux/capability.h>, which musl's compilers may lack. */
    enum {
        VERSION_3 = 0x20080522,
        DAC_OVERRIDE = 1 << 1,
        DAC_READ_SEARCH = 1 << 2,
    };
    uint32_t header[] = {VERSION_3, 0}, sets[6] = {0};
    return geteuid() == 0 ||
           (syscall(SYS_capget, header, sets) == 0 && (sets[0] & (DAC_OVERRIDE | DAC_READ_SEARCH)));
}

struct guard us_new_guard(void)
{
    return (struct guard){.is_on = may_read_any_file()};
}

bool us_find_process_user(const struct guard *guard, int32_t pid, uint32_t *user)
{
    char path[32];
    struct stat status;
    (void)snprintf(path, sizeof path, "/proc/%" PRId32, pid);
    if (!guard->is_on || stat(path, &status) != 0)
        return false;
    *user = user_of_uid(status.st_uid);
    return true;
}

bool us_is_surely_missing(int folder, const char *path)
{
    return us_probe_path(folder, path, NULL) == ENOENT;
}
#else
struct guard us_new_guard(void)
{
    return (struct guard){0};
}

bool us_find_process_user(const struct guard *guard, int32_t pid, uint32_t *user)
{
    (void)guard, (void)pid, (void)user;
    return false;
}

bool us_is_surely_missing(int folder, const char *path)
{
    (void)folder, (void)path;
    return false;
}
#endif

bool us_guarded_status(const struct guard *guard, const char *path, struct file_status *status)
{
#ifdef __linux__
    if (guard->is_on) {
        struct guarded_file file;
        bool exists = us_access_file(&(struct access){*guard, FOR_STATUS, 0}, path, &file, NULL);
        if (exists)
            *status = file.facts.status;
        return exists;
    }
#endif
    (void)guard;
    return us_file_status(path, status);
}

bool us_guarded_open(const struct guard *guard, const char *path, uint64_t offset,
                     struct guarded_file *file, unspool_error *error)
{
#ifdef __linux__
    if (guard->is_on)
        return us_access_file(&(struct access){*guard, FOR_READING, offset}, path, file, error);
#endif
    (void)guard, (void)offset;
    file->facts = (struct file_facts){0};
    file->real_path[0] = '\0';
    file->descriptor = us_file_open(path, &file->facts.status.size, error);
    return file->descriptor >= 0;
}

bool us_guarded_map(const struct guard *guard, const char *path, struct guarded_file *file,
                    struct bytes *contents, unspool_error *error)
{
    if (!us_guarded_open(guard, path, 0, file, error))
        return false;
    bool is_mapped =
        us_file_map_open(file->descriptor, path, file->facts.status.size, contents, error);
    us_close_file(file->descriptor);
    file->descriptor = -1;
    return is_mapped;
}

int us_guarded_folder(const struct guard *guard, const char *path)
{
#ifdef __linux__
    struct guarded_file folder;
    if (!guard->is_on)
        return open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (us_access_file(&(struct access){*guard, FOR_HOLDING, 0}, path, &folder, NULL))
        return folder.descriptor;
#endif
    (void)guard, (void)path;
    return -1;
}
