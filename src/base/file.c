#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static bool map_descriptor(int descriptor, const char *path, struct bytes *contents,
                           unspool_error *error)
{
    struct stat status;
    if (fstat(descriptor, &status) != 0)
        return us_fail_errno(error, path);
    if (status.st_size == 0)
        return us_fail(error, UNSPOOL_ERROR_FORMAT, "%s: the file is empty", path);
    if ((uint64_t)status.st_size > SIZE_MAX / 2)
        return us_fail(error, UNSPOOL_ERROR_LIMIT, "%s: too large for this address space", path);
    void *data = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (data == MAP_FAILED)
        return us_fail_errno(error, path);
    *contents = (struct bytes){data, (size_t)status.st_size};
    return true;
}

bool us_file_map(const char *path, struct bytes *contents, unspool_error *error)
{
    struct stat status;
    if (stat(path, &status) != 0)
        return us_fail_errno(error, path);
    if (!S_ISREG(status.st_mode))
        return us_fail(error, UNSPOOL_ERROR_IO, "%s: not a regular file", path);
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0)
        return us_fail_errno(error, path);
    bool mapped = map_descriptor(descriptor, path, contents, error);
    close(descriptor);
    return mapped;
}

void us_file_unmap(struct bytes contents)
{
    if (contents.size)
        munmap((void *)contents.data, contents.size);
}

bool us_file_read(const char *path, size_t limit, struct text *contents, unspool_error *error)
{
    enum {
        STEP = 1 << 16
    };
    FILE *file = fopen(path, "rbe");
    if (!file)
        return us_fail_errno(error, path);
    while (!feof(file) && !ferror(file) && contents->size <= limit && text_reserve(contents, STEP))
        contents->size += fread(contents->data + contents->size, 1, STEP, file);

    bool whole = true;
    if (ferror(file))
        whole = us_fail_errno(error, path);
    else if (contents->failed)
        whole = us_fail_memory(error);
    else if (contents->size > limit)
        whole = us_fail(error, UNSPOOL_ERROR_LIMIT, "%s: larger than %zu MB", path, limit >> 20);
    (void)fclose(file);
    return whole;
}

const char *us_path_base_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}
