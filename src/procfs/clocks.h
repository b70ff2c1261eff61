/* A time namespace shifts our clocks, but not those that the kernel stamps records by. */
#ifndef UNSPOOL_PROCFS_CLOCKS_H
#define UNSPOOL_PROCFS_CLOCKS_H

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/posix/clock.h"

/* How far one of our clocks is ahead of the kernel's, modulo 2^64. */
static inline uint64_t shift_of_clock(clockid_t clock)
{
    uint64_t shift = 0;
#ifdef __linux__
    const char *name = clock == CLOCK_BOOTTIME                                    ? "boottime"
                       : clock == CLOCK_MONOTONIC || clock == CLOCK_MONOTONIC_RAW ? "monotonic"
                                                                                  : NULL;
    char contents[128] = "";
    int file = name ? open("/proc/self/timens_offsets", O_RDONLY | O_CLOEXEC) : -1;
    if (file < 0)
        return 0;
    (void)!read(file, contents, sizeof contents - 1);
    close(file);
    char *rest = strstr(contents, name);
    if (rest) {
        shift = (uint64_t)strtoll(rest + strlen(name), &rest, 10) * SECOND;
        shift += strtoull(rest, NULL, 10);
    }
#else
    (void)clock;
#endif
    return shift;
}

#endif
