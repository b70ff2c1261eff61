/* The lines of /proc/PID/maps: "start-end r-xp offset device inode path". */
#ifndef UNSPOOL_PROCFS_MAPS_H
#define UNSPOOL_PROCFS_MAPS_H

#include <inttypes.h>

#include "base/text.h"
#include "base/words.h"

struct maps_line {
    uint64_t start, end, file_offset, inode;
    bool is_executable;
    struct bytes path;
    bool is_readable;
};

/* The next line. One that cannot be read is all zeros. */
static inline struct maps_line cursor_maps_line(struct cursor *lines)
{
    struct cursor line = cursor_over(cursor_until(lines, '\n'));
    struct cursor start = cursor_over(cursor_until(&line, '-'));
    struct maps_line mapping = {.start = cursor_hex(&start)};
    mapping.end = cursor_hex(&line);
    struct cursor rights = cursor_over(cursor_word(&line));
    mapping.is_readable = cursor_u8(&rights) == 'r';
    cursor_skip(&rights, 1);
    mapping.is_executable = cursor_u8(&rights) == 'x';
    mapping.file_offset = cursor_hex(&line);
    cursor_word(&line);
    struct cursor inode = cursor_over(cursor_word(&line));
    mapping.inode = cursor_decimal(&inode);
    cursor_skip_blanks(&line);
    mapping.path = cursor_rest(&line);
    return line.failed || start.failed ? (struct maps_line){0} : mapping;
}

enum {
    VIEW_OF_ROOT,    /* Whatever file is at the path now. */
    VIEW_OF_MAPPING, /* It needs privilege. */
    VIEW_OF_PROGRAM, /* The process's program, whatever the mapping. */
    VIEWS_OF_MAPPED_FILE,
};

/*
 * While a process runs, /proc shows the files that it has mapped, even deleted ones and those in a
 * container. This is the path of one view.
 */
static inline const char *path_of_mapped_file(struct text *path, unsigned view, int32_t pid,
                                              uint64_t start, uint64_t end, struct bytes name)
{
    path->size = 0;
    us_text_format(path, "/proc/%" PRId32, pid);
    if (view == VIEW_OF_MAPPING)
        us_text_format(path, "/map_files/%" PRIx64 "-%" PRIx64, start, end);
    else if (view == VIEW_OF_PROGRAM)
        text_add_string(path, "/exe");
    else
        us_text_format(path, "/root%.*s", (int)name.size, (const char *)name.data);
    return us_text_string(path);
}

#endif
