#include "perf/origin.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include "procfs/clocks.h"

enum {
    LONGEST_DELAY = 60, /* Seconds. A pipe's records that are older are being replayed. */
};

static uint64_t nanoseconds(int64_t seconds, int64_t rest)
{
    return (uint64_t)MAX(seconds, 0) * NANOSECONDS_IN_SECOND + (uint64_t)rest;
}

/* A recorder makes its file before it starts, and writes it until the end. */
static void read_times_of_file(const struct perf_input *input, struct recording_origin *origin)
{
    origin->ended = MAX(nanoseconds(input->modified, 0), 1);
#if defined(STATX_BTIME)
    struct statx file;
    if (statx(us_input_descriptor(input), "", AT_EMPTY_PATH, STATX_BTIME | STATX_MTIME, &file) != 0)
        return;
    origin->ended = MAX(nanoseconds(file.stx_mtime.tv_sec, file.stx_mtime.tv_nsec), 1);
    if (file.stx_mask & STATX_BTIME)
        origin->began = nanoseconds(file.stx_btime.tv_sec, file.stx_btime.tv_nsec);
#endif
}

void us_find_origin(struct perf_source *source)
{
    const struct perf_input *input = &source->reader.input;
    struct recording_origin *origin = &source->base.origin;
    struct utsname system;
    origin->is_of_this_host = source->base.kernel == RECORDED_KERNEL_OURS && uname(&system) == 0 &&
                              bytes_equal(us_header_string(&input->header, FEATURE_HOSTNAME),
                                          bytes_of_string(system.nodename));
    if (input->total_size) {
        read_times_of_file(input, origin);
    } else {
        origin->began = nanoseconds(input->opened_at.tv_sec, input->opened_at.tv_nsec);
        origin->is_watched = origin->is_of_this_host && source->base.has_monotonic_clock;
        origin->clock_shift = shift_of_clock(CLOCK_MONOTONIC);
    }
}

uint64_t us_time_of_day(const struct perf_source *source, uint64_t time)
{
    const struct recording_origin *origin = &source->base.origin;
    /* A mapping that was there before the recording has no time. */
    if (!time)
        return origin->is_watched ? origin->began : 0;
    if (origin->is_watched) {
        uint64_t delay = monotonic_time() - origin->clock_shift - time;
        return delay < LONGEST_DELAY * NANOSECONDS_IN_SECOND ? time_by_clock(CLOCK_REALTIME) - delay
                                                             : 0;
    }
    struct cursor times = cursor_over(perf_source_header(source)->features[FEATURE_SAMPLE_TIME]);
    cursor_skip(&times, sizeof(uint64_t));
    uint64_t last = cursor_u64(&times);
    /* `ended` is a file's time, which lags by up to a tick. Too early a result accuses a binary. */
    const uint64_t longest_tick = NANOSECONDS_IN_SECOND / 100;
    return time < last && last - time < origin->ended ? origin->ended + longest_tick - (last - time)
                                                      : 0;
}
