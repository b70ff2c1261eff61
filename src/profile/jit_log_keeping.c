/* Handing each log, read to its end, to an output that stores logs. */
#include "jit/perf_map.h"
#include "profile/jit_log_files.h"
#include "profile/jit_log_reading.h"

/* A map that was written anew gets no times. */
static void carry_times_over(const struct jit_log *log, struct jit_changes *afresh)
{
    const struct jit_change *known = log->changes.list.items;
    struct jit_change *entries = afresh->list.items;
    size_t known_count = log->changes.list.count;
    for (size_t i = 0; i < known_count; i++) {
        if (i == afresh->list.count || entries[i].start != known[i].start ||
            entries[i].size != known[i].size)
            return;
    }
    for (size_t i = 0; i < afresh->list.count; i++)
        entries[i].time = i < known_count ? known[i].time : log->read_at;
}

/* A live perf map is read afresh, as it may have been written anew since. */
static bool read_to_end(struct jit_logs *logs, struct jit_log *log, struct jit_changes *afresh)
{
    if (!logs_are_live(logs))
        return true;
    if (log->is_dump || !log->dump.file.done_size || !us_reach_log_file(logs, log))
        return us_refresh_log(logs, log, true);
    log->dump.file.done_size = log->dump.file.size = 0;
    if (!us_read_perf_map(&log->dump.file, log->is_final, afresh))
        return false;
    carry_times_over(log, afresh);
    return true;
}

/* A jitdump that no sample needed is stored empty, so that a later reading does not miss it. */
static bool keep_unneeded_log(struct jit_logs *logs, const struct jit_log *log)
{
    struct stored_log kept = {
        .pid = log->pid, .path = log->binary->path, .is_dump = true, .is_closed = true};
    return !log->is_dump || !logs_are_live(logs) || stored_copy_of(logs, log) ||
           logs->keeper.keep(logs->keeper.context, &kept);
}

bool us_keep_jit_log(struct jit_logs *logs, struct jit_log *log)
{
    if (!logs->keeper.keep || log->is_replaced || log->dump.file.is_too_large)
        return true;
    if (!log->last_read)
        return keep_unneeded_log(logs, log);
    if (log->stored)
        return logs->keeper.keep(logs->keeper.context, log->stored);
    struct jit_changes afresh = {0};
    log->is_final = log->is_final || !us_is_writer_running(logs, log);
    bool has_memory = read_to_end(logs, log, &afresh);
    struct stored_log kept = {
        .pid = log->pid,
        .path = log->binary->path,
        .is_dump = log->is_dump,
        .is_closed = log->is_final,
        .is_snapshot = !log->is_final && log->dump.file.has_hex_prefixes,
        .changes = afresh.list.count ? afresh : log->changes,
    };
    for (size_t i = 0; log->is_dump && !log->is_timed && i < kept.changes.list.count; i++)
        kept.changes.list.items[i].time = 0;
    has_memory = has_memory && (log->is_dump || us_settle_perf_map_times(&kept.changes));
    /* Nothing is stored of a process with no names, so a later reading still seeks its logs. */
    if (has_memory && (kept.changes.list.count ||
                       (log->is_final && log->has_other_logs && !stored_copy_of(logs, log))))
        has_memory = logs->keeper.keep(logs->keeper.context, &kept);
    us_free_jit_changes(&afresh);
    return has_memory;
}

static void reverse_logs(struct jit_logs *logs)
{
    struct jit_log *reversed = NULL;
    for (struct jit_log *log = logs->newest, *rest; log; log = rest) {
        rest = log->older;
        log->older = reversed;
        reversed = log;
    }
    logs->newest = reversed;
}

/* The oldest goes first, so that of two logs with one pid and path, the newer's names win. */
bool us_keep_jit_logs(struct jit_logs *logs)
{
    bool has_memory = true;
    reverse_logs(logs);
    for (struct jit_log *log = logs->newest; has_memory && log; log = log->older)
        has_memory = us_keep_jit_log(logs, log);
    reverse_logs(logs);
    return has_memory;
}
