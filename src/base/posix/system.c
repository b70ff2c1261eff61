#include "base/system.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"

#if defined(__linux__)
#include <sys/auxv.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

/* As in <linux/fs.h>, which musl's compilers may lack. */
#define GET_INODE_GENERATION _IOR('v', 1, long)
#endif

int us_open_regular_file(const char *path, uint64_t *size)
{
    struct stat status;
    if (stat(path, &status) != 0)
        return OPEN_FAILED;
    if (!S_ISREG(status.st_mode))
        return OPEN_NOT_REGULAR;
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor >= 0 && fstat(descriptor, &status) != 0) {
        int cause = errno;
        close(descriptor);
        errno = cause;
        return OPEN_FAILED;
    }
    *size = (uint64_t)status.st_size;
    return descriptor;
}

void us_close_file(int descriptor)
{
    close(descriptor);
}

struct file_birth us_descriptor_birth(int descriptor)
{
    struct file_birth birth = {0};
    (void)descriptor;
#if defined(STATX_BTIME)
    struct statx status;
    if (statx(descriptor, "", AT_EMPTY_PATH, STATX_BTIME, &status) == 0 &&
        (status.stx_mask & STATX_BTIME))
        birth.time =
            (uint64_t)status.stx_btime.tv_sec * UINT64_C(1000000000) + status.stx_btime.tv_nsec;
#endif
#if defined(__linux__)
    uint32_t generation[2] = {0}; /* The request says long, but file systems write an int. */
    /* The request does not fit the int that musl's ioctl() takes. */
    if (syscall(SYS_ioctl, descriptor, GET_INODE_GENERATION, generation) == 0)
        birth.inode_generation = generation[0];
#endif
    return birth;
}

struct file_birth us_file_birth(const char *path)
{
    uint64_t size;
    int descriptor = us_open_regular_file(path, &size);
    if (descriptor < 0)
        return (struct file_birth){0};
    struct file_birth birth = us_descriptor_birth(descriptor);
    close(descriptor);
    return birth;
}

FILE *us_open_stream(const char *path)
{
    return fopen(path, "rbe");
}

ptrdiff_t us_read_at(int descriptor, void *out, size_t size, uint64_t offset)
{
    return pread(descriptor, out, MIN(size, INT32_MAX), (off_t)offset);
}

char *us_real_path(const char *path)
{
    char real[PATH_MAX]; /* realpath()'s own allocation would not be of the spare heap. */
    return realpath(path, real) ? strdup(real) : NULL;
}

char *us_absolute_path(const char *path)
{
    char folder[PATH_MAX] = "";
    if (*path != '/' && !getcwd(folder, sizeof folder))
        return NULL;
    struct text whole = {0};
    us_text_format(&whole, "%s%s%s", folder, *folder ? "/" : "", path);
    return whole.data;
}

/* A page of zeros follows a mapping, to end any string whose NUL is overwritten in the file. */
static size_t offset_of_zeros(size_t size)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    return (size + page - 1) / page * page;
}

const uint8_t *us_map_descriptor(int descriptor, uint64_t offset, size_t size)
{
    /* The file goes first, so that the kernel chooses an address that suits its huge pages. */
    size_t zeros = offset_of_zeros(size);
    uint8_t *data = mmap(NULL, zeros + 1, PROT_READ, MAP_PRIVATE, descriptor, (off_t)offset);
    if (data == MAP_FAILED)
        return NULL;
    if (mmap(data + zeros, 1, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) !=
        MAP_FAILED)
        return data;
    int cause = errno;
    us_unmap((struct bytes){data, size});
    errno = cause;
    return NULL;
}

void us_release_pages(struct bytes mapping)
{
    madvise((void *)mapping.data, mapping.size, MADV_DONTNEED);
}

void us_unmap(struct bytes mapping)
{
    munmap((void *)mapping.data, offset_of_zeros(mapping.size) + 1);
}

void *us_map_zeros(size_t size)
{
    void *pages = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return pages == MAP_FAILED ? NULL : pages;
}

uintptr_t us_thread_identity(void)
{
    return (uintptr_t)pthread_self();
}

bool us_folder_each(const char *folder, path_fn *visit, void *context)
{
    DIR *entries = opendir(folder);
    if (!entries)
        return errno != ENOMEM;
    bool has_memory = true;
    for (const struct dirent *entry; has_memory && (entry = readdir(entries));) {
        char *path;
        if (is_system_entry(entry->d_name))
            continue;
        has_memory = asprintf(&path, "%s/%s", folder, entry->d_name) >= 0;
        if (has_memory) {
            visit(context, path);
            free(path);
        }
    }
    closedir(entries);
    return has_memory;
}

bool us_is_path_separator(char character)
{
    return character == '/';
}

size_t us_count_processors(void)
{
#if defined(__linux__)
    cpu_set_t allowed;
    return sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? (size_t)CPU_COUNT(&allowed) : 0;
#else
    long count = sysconf(_SC_NPROCESSORS_ONLN);
    return count > 0 ? (size_t)count : 0;
#endif
}

const uint8_t *us_own_vdso(void)
{
#if defined(__linux__)
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): the kernel gives the address as a number. */
    return (const uint8_t *)getauxval(AT_SYSINFO_EHDR);
#else
    return NULL;
#endif
}

bool us_bytes_contain(struct bytes bytes, struct bytes part)
{
    return bytes.size && memmem(bytes.data, bytes.size, part.data, part.size);
}
