/* The text of /proc/PID/status, which minidumps hold too. */
#ifndef UNSPOOL_PROCFS_STATUS_H
#define UNSPOOL_PROCFS_STATUS_H

#include "base/words.h"

/* The value in the line of a status file that begins with `label`, such as "Tgid:". */
static inline struct cursor find_status_field(struct bytes status, const char *label)
{
    for (struct cursor lines = cursor_over(status); cursor_left(&lines);) {
        struct cursor line = cursor_over(cursor_until(&lines, '\n'));
        if (bytes_equal(cursor_word(&line), bytes_of_string(label))) {
            cursor_skip_blanks(&line);
            return line;
        }
    }
    return (struct cursor){0};
}

#endif
