#include "profile/jit_log_reading.h"

#include "base/posix/clock.h"
#include "base/sort.h"
#include "jit/perf_map.h"
#include "profile/jit_log_files.h"

enum {
    SMALLEST_BUFFER = 4096,
    MOST_COPIED_CHANGES = 1 << 22, /* No file holds more, so each process can have its own. */
};

/* Runtimes set a jitdump's flag for its clock wrongly, so its first time is the better evidence. */
static bool has_recorded_clock(const struct jit_logs *logs, const struct jit_log *log,
                               uint64_t first)
{
    if (!logs->binaries->source->has_monotonic_clock)
        return false;
    if (!log->marker_time)
        return !log->dump.has_processor_clock && first < UINT64_C(86400) * 3650 * SECOND;
    uint64_t latest =
        log->marker_time + (log->dump.has_processor_clock ? 10 : UINT64_C(86400)) * SECOND;
    return first <= latest && first + UINT64_C(10) * SECOND >= log->marker_time;
}

static bool sort_changes_from(struct jit_log *log, size_t first)
{
    return us_sort_by_key(log->changes.list.items + first, log->changes.list.count - first,
                          sizeof(struct jit_change));
}

static void warn_of_other_clock(const struct warner *warner, const char *path)
{
    us_warn(warner,
            "%s: its clock is not the recording's, so the last code at each address is taken; "
            "record with -k mono",
            path);
}

/* Each process with a log's pid copies it, so a small file could otherwise take any memory. */
static bool may_copy_changes(struct jit_logs *logs, size_t count)
{
    if (logs->copied_count > MOST_COPIED_CHANGES)
        return false;
    logs->copied_count += count;
    if (logs->copied_count <= MOST_COPIED_CHANGES)
        return true;
    us_warn(logs->binaries->warner,
            "%s: too many of its processes have the same pid, so later ones get no stored names",
            logs->binaries->source->name);
    return false;
}

static bool read_stored_log(struct jit_logs *logs, struct jit_log *log)
{
    const struct jit_changes *stored = &log->stored->changes;
    size_t known_count = log->changes.list.count;
    if (known_count == stored->list.count ||
        !may_copy_changes(logs, stored->list.count - known_count))
        return true;
    /* A jitdump with another clock was stored without its times. */
    if (log->is_dump && !known_count && !stored->list.items[0].time)
        warn_of_other_clock(logs->binaries->warner, log->stored->path);
    while (log->changes.list.count < stored->list.count) {
        struct jit_change change = stored->list.items[log->changes.list.count];
        us_code_hold(change.code);
        if (!us_add_jit_change(&log->changes, change))
            return false;
    }
    /* Notes come in time order. Sorting older changes again for each would take quadratic time. */
    return sort_changes_from(log, known_count);
}

static bool read_log(struct jit_logs *logs, struct jit_log *log, uint64_t last_read_at)
{
    if (log->is_replaced)
        return true;
    if (log->stored)
        return read_stored_log(logs, log);
    struct jit_changes *changes = &log->changes;
    size_t known_count = changes->list.count;
    bool is_finished = !logs_are_live(logs) || log->is_final;
    /* All logs share the limit. It is never 0, which would lift it. */
    size_t limit = logs->binaries->guard.memory_limit, of_others = logs->size - log->counted_size;
    log->dump.file.guard.memory_limit = limit - MIN(limit - 1, of_others);
    log->exists |= us_reach_log_file(logs, log);
    if (!log->is_dump) {
        bool has_memory = us_read_perf_map(&log->dump.file, is_finished, changes);
        /* A perf map has no times, but its new entries were not there at the last reading. */
        for (size_t i = known_count; i < changes->list.count; i++)
            changes->list.items[i].time = last_read_at;
        return has_memory;
    }
    if (!us_read_jitdump(&log->dump, is_finished, changes))
        return false;
    if (changes->list.count == known_count)
        return true;
    if (!known_count) {
        log->is_timed = has_recorded_clock(logs, log, changes->list.items[0].time);
        if (!log->is_timed)
            warn_of_other_clock(&log->dump.file.warner, log->dump.file.path);
    }
    return sort_changes_from(log, log->applied_count);
}

/* The code that was read from a log takes about as many bytes as it had in the file. */
static void count_log(struct jit_logs *logs, struct jit_log *log)
{
    size_t size =
        sizeof *log + (size_t)log->dump.file.done_size +
        log->changes.list.count * (sizeof(struct jit_change) + sizeof(struct generated_code));
    if (size != log->counted_size)
        logs->binaries->size += size - log->counted_size;
    logs->size += size - log->counted_size;
    log->counted_size = size;
}

bool us_refresh_log(struct jit_logs *logs, struct jit_log *log, bool must_read)
{
    uint64_t batch_number = logs->binaries->batch_number;
    /* A note may add to a stored log in the middle of a batch. */
    must_read |= log->stored && log->changes.list.count < log->stored->changes.list.count;
    if (!must_read && log->last_read && (log->last_read == batch_number || !logs_are_live(logs)))
        return true;
    log->last_read = batch_number;
    uint64_t last_read_at = log->read_at;
    if (logs->binaries->source->origin.is_watched)
        log->read_at = present_time_of(logs->binaries->source);
    if (!read_log(logs, log, last_read_at))
        return false;
    count_log(logs, log);
    log->searched_count = us_mark_guests(&logs->guests, &log->changes, log->searched_count);
    return true;
}

bool us_is_log_behind(const struct jit_log *log, uint64_t time)
{
    const struct jit_file *file = &log->dump.file;
    size_t count = log->changes.list.count;
    if (!log->exists || log->is_final || log->dump.is_refused || file->is_unusable ||
        file->is_too_large)
        return false;
    if (count && log->is_timed && log->changes.list.items[count - 1].time > time)
        return false;
    /* A full buffer is written as a whole number of blocks, often ending within an entry. */
    return !count || file->size > file->done_size || file->size % SMALLEST_BUFFER == 0;
}
