/* What a guard that is on does with a path: walk it, judge the file at its end, and open that. */
#ifndef UNSPOOL_BASE_LINUX_GUARDED_ACCESS_H
#define UNSPOOL_BASE_LINUX_GUARDED_ACCESS_H

#include "base/linux/path_walk.h"

struct access {
    struct guard guard;
    enum {
        FOR_STATUS,
        FOR_READING,
        FOR_HOLDING, /* A local folder. */
    } purpose;
    uint64_t offset; /* Where reading will begin. */
};

bool us_access_file(const struct access *access, const char *path, struct guarded_file *file,
                    unspool_error *error);

#endif
