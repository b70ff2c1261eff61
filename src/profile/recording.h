/* A recording's insides. */
#ifndef UNSPOOL_PROFILE_RECORDING_H
#define UNSPOOL_PROFILE_RECORDING_H

#include "base/jobs.h"
#include "profile/filter.h"
#include "profile/places.h"
#include "profile/processes.h"

struct unspool_recording {
    unspool_recording_options options; /* With the defaults filled in. */
    struct warner warner;
    unspool_locator *own_locator;
    char *kallsyms_path;
    unspool_arch machine;
    bool was_written;
    struct filter filter;
    struct links *links; /* NULL unless stacks are stitched. */

    /* Only the thread that is reading touches these. */
    struct perf_reader reader;
    struct binaries binaries;
    struct processes processes;
    struct kernel_identity kernel_so_far;
    uint64_t unwanted_count;

    struct kernel kernel;
    struct region whole_kernel; /* For kernel addresses that no mapping covers. */
    struct place unmapped[PLACE_KINDS];
    unspool_recording_summary summary;
};

static inline const struct perf_header *recording_header(const unspool_recording *recording)
{
    return &recording->reader.input.header;
}

#endif
