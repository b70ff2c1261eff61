#include "base/file.h"

#include <stdlib.h>
#include <sys/stat.h>
#include <unspool/text.h>

#include "base/status_of.h"
#include "base/system.h"
#include "base/words.h"

enum {
    /* perf inject writes a file for each function, and a process may have only 65,530 mappings. */
    LARGEST_COPIED_FILE = 16 << 10,
};

bool us_file_status(const char *path, struct file_status *file)
{
    struct stat status;
    if (stat(path, &status) != 0)
        return false;
    *file = status_of(&status);
    return true;
}

int us_file_open(const char *path, uint64_t *size, unspool_error *error)
{
    int descriptor = us_open_regular_file(path, size);
    if (descriptor == OPEN_NOT_REGULAR)
        us_fail(error, UNSPOOL_ERROR_IO, "%s: not a regular file", path);
    else if (descriptor == OPEN_FAILED)
        us_fail_errno(error, path);
    return descriptor;
}

bool us_file_read_open(int descriptor, const char *path, uint64_t offset, size_t size,
                       struct text *contents, unspool_error *error)
{
    if (!text_reserve(contents, size))
        return us_fail_memory(error);
    for (size_t done = 0; done < size;) {
        ptrdiff_t count =
            us_read_at(descriptor, contents->data + contents->size, size - done, offset + done);
        if (count <= 0)
            return count == 0 || us_fail_errno(error, path);
        contents->size += (size_t)count;
        done += (size_t)count;
    }
    return true;
}

bool us_file_map_open(int descriptor, const char *path, uint64_t size, struct bytes *contents,
                      unspool_error *error)
{
    if (size == 0)
        return us_fail(error, UNSPOOL_ERROR_FORMAT, "%s: the file is empty", path);
    if (size > SIZE_MAX / 2)
        return us_fail(error, UNSPOOL_ERROR_LIMIT, "%s: too large for this address space", path);
    if (size <= LARGEST_COPIED_FILE) {
        struct text copy = {0};
        bool is_read = us_file_read_open(descriptor, path, 0, (size_t)size, &copy, error);
        *contents = text_bytes(&copy);
        if (!is_read)
            us_text_free(&copy);
        return is_read;
    }
    const uint8_t *data = us_map_descriptor(descriptor, 0, (size_t)size);
    if (!data)
        return us_fail_errno(error, path);
    *contents = (struct bytes){data, (size_t)size};
    return true;
}

bool us_file_map(const char *path, struct bytes *contents, unspool_error *error)
{
    uint64_t size;
    int descriptor = us_file_open(path, &size, error);
    if (descriptor < 0)
        return false;
    bool mapped = us_file_map_open(descriptor, path, size, contents, error);
    us_close_file(descriptor);
    return mapped;
}

bool us_file_read_part(const char *path, uint64_t offset, size_t size, struct text *contents,
                       unspool_error *error)
{
    uint64_t file_size;
    int descriptor = us_file_open(path, &file_size, error);
    if (descriptor < 0)
        return false;
    size = (size_t)MIN(size, file_size - MIN(file_size, offset));
    bool is_read = us_file_read_open(descriptor, path, offset, size, contents, error);
    us_close_file(descriptor);
    return is_read;
}

size_t us_file_heap_size(struct bytes contents)
{
    return contents.size > LARGEST_COPIED_FILE ? 0 : contents.size;
}

void us_file_release_pages(struct bytes contents)
{
    if (contents.size > LARGEST_COPIED_FILE)
        us_release_pages(contents);
}

void us_file_unmap(struct bytes contents)
{
    if (contents.size > LARGEST_COPIED_FILE)
        us_unmap(contents);
    else
        free((void *)contents.data);
}

bool us_file_read(const char *path, size_t limit, struct text *contents, unspool_error *error)
{
    return us_file_read_while(path, limit, NULL, contents, error);
}

bool us_file_read_while(const char *path, size_t limit, bool (*is_wanted)(struct bytes front),
                        struct text *contents, unspool_error *error)
{
    enum {
        STEP = 1 << 16
    };
    FILE *file = us_open_stream(path);
    if (!file)
        return us_fail_errno(error, path);
    while (!feof(file) && !ferror(file) && contents->size <= limit &&
           text_reserve(contents, STEP)) {
        contents->size += fread(contents->data + contents->size, 1, STEP, file);
        if (is_wanted && !is_wanted(text_bytes(contents)))
            break;
    }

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

bool us_is_compressed(struct bytes contents)
{
    static const char *const magics[] = {"\x1f\x8b", "\3757zXZ", "\x28\xb5\x2f\xfd",
                                         "\x04\x22\x4d\x18", "BZh"};
    for (size_t i = 0; i < COUNT_OF(magics); i++) {
        if (bytes_begin_with(contents, magics[i]))
            return true;
    }
    return false;
}

const char *us_why_not_text(struct bytes contents)
{
    if (us_is_compressed(contents))
        return "it is compressed; unpack it first";
    /* With no byte order mark, every other byte of ASCII text is 0. */
    struct cursor front = cursor_over(contents);
    uint32_t units = cursor_u32(&front);
    uint16_t first = (uint16_t)units;
    if (first == 0xfeff || first == 0xfffe ||
        (first && units >> 16 && (!(units & 0xff00ff00) || !(units & 0x00ff00ff))))
        return "it is UTF-16; convert it to UTF-8";
    return NULL;
}

const char *us_base_name(const char *path, bool is_windows_path)
{
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    const char *backslash = is_windows_path ? strrchr(name, '\\') : NULL;
    return backslash ? backslash + 1 : name;
}

const char *us_path_base_name(const char *path)
{
    return us_base_name(path, us_is_path_separator('\\'));
}

const char *unspool_base_name(const char *path)
{
    return us_base_name(path, true);
}
