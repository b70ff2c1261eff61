/* Whole files. */
#ifndef UNSPOOL_BASE_FILE_H
#define UNSPOOL_BASE_FILE_H

#include "base/cursor.h"
#include "base/error.h"
#include "base/text.h"

struct file_status {
    uint64_t device, inode, size;
    uint64_t written, changed; /* Nanoseconds since 1970. A move or a link is a change too. */
    uint64_t link_count;
    bool is_regular; /* Not a FIFO, a device or a folder. */
};

bool us_file_status(const char *path, struct file_status *status);

/* Gives a descriptor for reading, or a negative one. A FIFO, a device or a folder is not opened. */
int us_file_open(const char *path, uint64_t *size, unspool_error *error);

/* Maps a regular file for reading. The second is for one that is open, and has `size` bytes. */
bool us_file_map(const char *path, struct bytes *contents, unspool_error *error);
bool us_file_map_open(int descriptor, const char *path, uint64_t size, struct bytes *contents,
                      unspool_error *error);
void us_file_unmap(struct bytes contents);
/* Lets the system take back such contents' resident pages. They are read again when touched. */
void us_file_release_pages(struct bytes contents);
/* The heap that such contents take: a small file is copied, not mapped. */
size_t us_file_heap_size(struct bytes contents);

/* Appends a file that may not be mappable, as those in /proc are not, up to `limit` bytes. */
bool us_file_read(const char *path, size_t limit, struct text *contents, unspool_error *error);

/* The same, but it stops early if `is_wanted` says no to the first 64 KB or more. */
bool us_file_read_while(const char *path, size_t limit, bool (*is_wanted)(struct bytes front),
                        struct text *contents, unspool_error *error);

/* Appends up to `size` bytes of an open file. `path` is for the message. */
bool us_file_read_open(int descriptor, const char *path, uint64_t offset, size_t size,
                       struct text *contents, unspool_error *error);

/* Appends `size` bytes of a regular file, or as many as it has beyond `offset`. */
bool us_file_read_part(const char *path, uint64_t offset, size_t size, struct text *contents,
                       unspool_error *error);

/* Whether a file begins as those of gzip, xz, zstd, lz4 or bzip2 do. */
bool us_is_compressed(struct bytes contents);

/* Why a file that should be lines of text is not, with the remedy; or NULL. */
const char *us_why_not_text(struct bytes contents);

/* What follows the last '/', or in a Windows path the last '/' or '\'. */
const char *us_base_name(const char *path, bool is_windows_path);

/* us_base_name() for a path of this host. */
const char *us_path_base_name(const char *path);

#endif
