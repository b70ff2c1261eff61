/* From the system's form of a file's status to ours. */
#ifndef UNSPOOL_BASE_STATUS_OF_H
#define UNSPOOL_BASE_STATUS_OF_H

#include <sys/stat.h>

#include "base/file.h"

static inline struct file_status status_of(const struct stat *status)
{
    const uint64_t second = 1000000000;
    struct file_status file = {(uint64_t)status->st_dev,
                               status->st_ino,
                               (uint64_t)status->st_size,
                               (uint64_t)MAX(status->st_mtime, 0) * second,
                               (uint64_t)MAX(status->st_ctime, 0) * second,
                               (uint64_t)status->st_nlink,
                               S_ISREG(status->st_mode)};
#if defined(__linux__)
    file.written += (uint64_t)status->st_mtim.tv_nsec;
    file.changed += (uint64_t)status->st_ctim.tv_nsec;
#endif
    return file;
}

#endif
