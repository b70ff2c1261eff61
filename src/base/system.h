/*
 * What systems do in different ways: posix/ and windows/ each have all of it. Paths are UTF-8 on
 * Windows too. Threads are POSIX's everywhere, as MinGW-w64 has them.
 */
#ifndef UNSPOOL_BASE_SYSTEM_H
#define UNSPOOL_BASE_SYSTEM_H

#include <stdio.h>

#include "base/cursor.h"

enum {
    OPEN_FAILED = -1, /* errno says why. */
    OPEN_NOT_REGULAR = -2,
};

/* Gives a descriptor for reading, or one of those. It never waits for a FIFO or a device. */
int us_open_regular_file(const char *path, uint64_t *size);
void us_close_file(int descriptor);

/* What tells a file from an earlier one that had its inode. Each is 0 if it is unknown. */
struct file_birth {
    uint64_t time; /* Nanoseconds since 1970. */
    uint32_t inode_generation;
};

struct file_birth us_file_birth(const char *path);
struct file_birth us_descriptor_birth(int descriptor); /* Not on Windows. */

/* These fail as fopen(), pread() and realpath() do, and set errno. */
FILE *us_open_stream(const char *path);
ptrdiff_t us_read_at(int descriptor, void *out, size_t size, uint64_t offset);
char *us_real_path(const char *path); /* With '/' between its parts. The caller frees it. */

/* The file need not exist. The caller frees it. Returns NULL on failure, and sets errno. */
char *us_absolute_path(const char *path);

/*
 * Maps a part of a file for reading. `offset` is a multiple of 64 KB, the largest size of a page.
 * The mapping outlasts the descriptor. Returns NULL on failure, and sets errno.
 */
const uint8_t *us_map_descriptor(int descriptor, uint64_t offset, size_t size);
void us_unmap(struct bytes mapping);
/* Lets a part of such a mapping, from the start of a page, leave memory until it is next read. */
void us_release_pages(struct bytes part);

/* Pages straight from the kernel, for reading and writing, or NULL. */
void *us_map_zeros(size_t size);

/* Not 0, and no other living thread's. It allocates nothing. */
uintptr_t us_thread_identity(void);

/* Whether the system, and not the user, put an entry in a folder. macOS adds the last two. */
static inline bool is_system_entry(const char *name)
{
    return strcmp(name, ".") == 0 || strcmp(name, "..") == 0 || strcmp(name, ".DS_Store") == 0 ||
           strncmp(name, "._", strlen("._")) == 0;
}

/*
 * Gives the path of each entry but the system's. What cannot be listed has none.
 * Returns false if memory ran out.
 */
typedef void path_fn(void *context, const char *path);
bool us_folder_each(const char *folder, path_fn *visit, void *context);

bool us_is_path_separator(char character);

/* Those that this process may use, or 0 if that is unknown. */
size_t us_count_processors(void);

/* The start of this process's vdso, or NULL. */
const uint8_t *us_own_vdso(void);

bool us_bytes_contain(struct bytes bytes, struct bytes part);

#endif
