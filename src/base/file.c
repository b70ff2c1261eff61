#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    /* perf inject writes a file for each function, and a process may have only 65,530 mappings. */
    LARGEST_COPIED_FILE = 16 << 10,
};

/* Returns -1 on failure. */
static int open_regular_file(const char *path, uint64_t *size, unspool_error *error)
{
    struct stat status;
    bool exists = stat(path, &status) == 0;
    if (exists && !S_ISREG(status.st_mode)) {
        us_fail(error, UNSPOOL_ERROR_IO, "%s: not a regular file", path);
        return -1;
    }
    int descriptor = exists ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
    if (descriptor >= 0 && fstat(descriptor, &status) == 0) {
        *size = (uint64_t)status.st_size;
        return descriptor;
    }
    us_fail_errno(error, path);
    if (descriptor >= 0)
        close(descriptor);
    return -1;
}

static bool append_part(int descriptor, const char *path, uint64_t offset, size_t size,
                        struct text *contents, unspool_error *error)
{
    if (!text_reserve(contents, size))
        return us_fail_memory(error);
    for (size_t done = 0; done < size;) {
        ssize_t count =
            pread(descriptor, contents->data + contents->size, size - done, (off_t)(offset + done));
        if (count <= 0)
            return count == 0 || us_fail_errno(error, path);
        contents->size += (size_t)count;
        done += (size_t)count;
    }
    return true;
}

static bool map_descriptor(int descriptor, const char *path, uint64_t size, struct bytes *contents,
                           unspool_error *error)
{
    if (size == 0)
        return us_fail(error, UNSPOOL_ERROR_FORMAT, "%s: the file is empty", path);
    if (size > SIZE_MAX / 2)
        return us_fail(error, UNSPOOL_ERROR_LIMIT, "%s: too large for this address space", path);
    if (size <= LARGEST_COPIED_FILE) {
        struct text copy = {0};
        bool is_read = append_part(descriptor, path, 0, (size_t)size, &copy, error);
        *contents = text_bytes(&copy);
        if (!is_read)
            us_text_free(&copy);
        return is_read;
    }
    void *data = mmap(NULL, (size_t)size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (data == MAP_FAILED)
        return us_fail_errno(error, path);
    *contents = (struct bytes){data, (size_t)size};
    return true;
}

bool us_file_map(const char *path, struct bytes *contents, unspool_error *error)
{
    uint64_t size;
    int descriptor = open_regular_file(path, &size, error);
    if (descriptor < 0)
        return false;
    bool mapped = map_descriptor(descriptor, path, size, contents, error);
    close(descriptor);
    return mapped;
}

bool us_file_read_from(const char *path, uint64_t offset, size_t limit, struct text *contents,
                       unspool_error *error)
{
    uint64_t size;
    int descriptor = open_regular_file(path, &size, error);
    if (descriptor < 0)
        return false;
    size -= MIN(size, offset);
    bool is_read =
        size <= limit
            ? append_part(descriptor, path, offset, (size_t)size, contents, error)
            : us_fail(error, UNSPOOL_ERROR_LIMIT, "%s: larger than %zu MB", path, limit >> 20);
    close(descriptor);
    return is_read;
}

void us_file_unmap(struct bytes contents)
{
    if (contents.size > LARGEST_COPIED_FILE)
        munmap((void *)contents.data, contents.size);
    else
        free((void *)contents.data);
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
