#include "profile/jit_logs.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>

#include "base/posix/clock.h"
#include "base/sort.h"
#include "jit/perf_map.h"
#include "profile/jit_log_files.h"
#include "profile/locations.h"
#include "profile/source.h"

enum {
    SMALLEST_BUFFER = 4096,
};

static bool is_live(const struct jit_logs *logs)
{
    return !logs->binaries->source->total_size;
}

/* ---- Reading them ---- */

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

static bool may_hold(const struct jit_logs *logs, const struct jit_log *log)
{
    return is_live(logs) && !log->is_final &&
           (log_holds_descriptor(log) || logs->held_count < MOST_HELD_LOGS);
}

/* Returns whether the log's file exists. */
static bool reach_file(struct jit_logs *logs, struct jit_log *log)
{
    bool was_held = log_holds_descriptor(log);
    bool exists = us_reach_log_file(log, may_hold(logs, log));
    if (!was_held && log_holds_descriptor(log))
        logs->held[logs->held_count++] = log;
    return exists;
}

static void release_file(struct jit_logs *logs, struct jit_log *log)
{
    for (size_t i = 0; log_holds_descriptor(log) && i < logs->held_count; i++) {
        if (logs->held[i] == log)
            logs->held[i] = logs->held[--logs->held_count];
    }
    us_release_log_file(log);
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

static bool read_stored_log(const struct jit_logs *logs, struct jit_log *log)
{
    const struct jit_changes *stored = &log->stored->changes;
    size_t known_count = log->changes.list.count;
    if (known_count == stored->list.count)
        return true;
    /* A jitdump with another clock was stored without its times. */
    const unspool_recording_options *options = logs->binaries->options;
    if (log->is_dump && !known_count && !stored->list.items[0].time)
        warn_of_other_clock(&(struct warner){options->warn, options->warn_context},
                            log->stored->path);
    while (log->changes.list.count < stored->list.count) {
        struct jit_change change = stored->list.items[log->changes.list.count];
        us_code_hold(change.code);
        if (!us_add_jit_change(&log->changes, change))
            return false;
    }
    /* Notes come in time order. Sorting older changes again for each would take quadratic time. */
    return sort_changes_from(log, known_count);
}

static bool read_log(struct jit_logs *logs, struct jit_log *log)
{
    if (log->is_replaced)
        return true;
    if (log->stored)
        return read_stored_log(logs, log);
    struct jit_changes *changes = &log->changes;
    size_t known_count = changes->list.count;
    bool is_finished = !is_live(logs) || log->is_final;
    log->exists |= reach_file(logs, log);
    if (!log->is_dump)
        return us_read_perf_map(&log->dump.file, is_finished, changes);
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
static void count_log(const struct jit_logs *logs, struct jit_log *log)
{
    size_t size =
        sizeof *log + (size_t)log->dump.file.done_size +
        log->changes.list.count * (sizeof(struct jit_change) + sizeof(struct generated_code));
    if (size != log->counted_size)
        logs->binaries->size += size - log->counted_size;
    log->counted_size = size;
}

/* A live source's logs grow, so they are read again for each batch. Stored ones may at any time. */
static bool refresh(struct jit_logs *logs, struct jit_log *log, bool must_read)
{
    uint64_t batch_number = logs->binaries->batch_number;
    must_read |= log->stored && log->changes.list.count < log->stored->changes.list.count;
    if (!must_read && log->last_read && (log->last_read == batch_number || !is_live(logs)))
        return true;
    log->last_read = batch_number;
    if (logs->binaries->source->origin.is_watched)
        log->read_at = monotonic_time();
    if (!read_log(logs, log))
        return false;
    count_log(logs, log);
    log->searched_count = us_mark_guests(&logs->guests, &log->changes, log->searched_count);
    return true;
}

/* Whether the runtime's buffer may hold entries from before `time`. Buffers go out in blocks. */
static bool is_behind(const struct jit_log *log, uint64_t time)
{
    const struct jit_file *file = &log->dump.file;
    size_t count = log->changes.list.count;
    if (!log->exists || log->is_final || log->dump.is_refused)
        return false;
    if (count && log->is_timed && log->changes.list.items[count - 1].time > time)
        return false;
    return !count || file->size > file->done_size || file->size % SMALLEST_BUFFER == 0;
}

/* Of a process on another machine, nothing is known. */
static bool has_exited(const struct jit_logs *logs, int32_t pid)
{
    return logs->binaries->source->kernel == RECORDED_KERNEL_OURS && pid > 0 && kill(pid, 0) != 0 &&
           errno == ESRCH;
}

/* ---- Adding them ---- */

/* Reads the held logs of processes that have exited for the last time. False if memory ran out. */
static bool make_room_to_hold(struct jit_logs *logs)
{
    for (size_t i = logs->held_count == MOST_HELD_LOGS ? MOST_HELD_LOGS : 0; i--;) {
        struct jit_log *log = logs->held[i];
        if (!has_exited(logs, log->pid))
            continue;
        log->is_final = true;
        if (!refresh(logs, log, true))
            return false;
        release_file(logs, log);
    }
    return true;
}

static struct jit_log *new_log(struct jit_logs *logs, const struct mapping *mapping)
{
    struct jit_log *log = malloc(sizeof *log);
    if (!log)
        return NULL;
    *log = (struct jit_log){.older = logs->newest,
                            .is_dump = mapping->is_jitdump,
                            .pid = mapping->pid,
                            .address = mapping->start,
                            .binary = us_binary_of_mapping(logs->binaries, mapping),
                            .held_file = -1,
                            .held_folder = -1};
    logs->newest = log;
    return log->binary ? log : NULL;
}

static const struct stored_log *stored_copy_of(const struct jit_logs *logs,
                                               const struct jit_log *log)
{
    return us_find_stored_log(logs->binaries->source->stored_names, log->pid, log->binary->path);
}

static struct jit_log *new_log_of_file(struct jit_logs *logs, const struct mapping *mapping)
{
    struct jit_log *log = make_room_to_hold(logs) ? new_log(logs, mapping) : NULL;
    if (!log)
        return NULL;
    const struct stored_log *stored = stored_copy_of(logs, log);
    log->is_replaced = stored && stored->is_closed;
    if (!log->is_replaced)
        us_find_log_file(logs, log, may_hold(logs, log));
    if (log_holds_descriptor(log))
        logs->held[logs->held_count++] = log;
    const unspool_recording_options *options = logs->binaries->options;
    log->dump.file = (struct jit_file){.path = us_text_string(&log->path),
                                       .warner = {options->warn, options->warn_context}};
    return log->path.failed ? NULL : log;
}

static bool has_jitdump(const struct process_jit *jit, const char *path)
{
    for (const struct jit_log *known = jit->dumps; known; known = known->next) {
        if (strcmp(known->binary->path, path) == 0)
            return true;
    }
    return false;
}

bool us_add_jitdump(struct jit_logs *logs, struct process_jit *jit, const struct mapping *marker,
                    uint64_t time)
{
    if (has_jitdump(jit, marker->path))
        return true;
    struct jit_log *log = new_log_of_file(logs, marker);
    if (!log)
        return false;
    log->marker_time = time;
    log->next = jit->dumps;
    jit->dumps = log;
    jit->code_address = jit->code_address ? jit->code_address : marker->start;
    if (!log->is_replaced && !reach_file(logs, log) && !stored_copy_of(logs, log))
        us_warn_of_jit_file(&log->dump.file,
                            "this jitdump was not found; put it beside the recording");
    return true;
}

/* Adds the process's stored logs that are new, with its perf map first. False if memory ran out. */
static bool add_stored_logs(struct jit_logs *logs, struct process_jit *jit, int32_t pid)
{
    size_t known_count = jit->stored_count;
    for (const struct stored_log *stored =
             stored_logs_of(logs->binaries->source->stored_names, pid);
         stored && stored->number > known_count; stored = stored->older, jit->stored_count++) {
        /* Any path is taken as it is, as a child's frames may lie in its parent's perf map. */
        struct mapping marker = {BINARY_ANONYMOUS, pid, jit->code_address, .path = stored->path,
                                 .is_jitdump = true};
        struct jit_log *log = new_log(logs, &marker), **place = &jit->stored;
        if (!log)
            return false;
        log->stored = stored;
        log->is_dump = stored->is_dump;
        log->is_timed = true;
        /* The runtime may have been asked for a newer snapshot since. */
        log->is_replaced = stored->is_snapshot && us_is_writer_running(logs, log) &&
                           reach_file(logs, jit->perf_map);
        while (*place && log->is_dump)
            place = &(*place)->next;
        log->next = *place;
        *place = log;
    }
    return true;
}

/* ---- Replaying them ---- */

/* With `must_exist`, it also waits for a log that is not there. False if memory ran out. */
static bool await(struct jit_logs *logs, struct jit_log *log, uint64_t time, bool must_exist)
{
    struct sample_source *source = logs->awaiting_source;
    if (logs->awaited < (log->is_dump ? AWAIT_JITDUMPS : AWAIT_ALL_LOGS) || !source->read_ahead)
        return true;
    while (!log->ends_waiting && (is_behind(log, time) || (must_exist && !log->exists))) {
        log->is_final = has_exited(logs, log->pid);
        log->ends_waiting = log->is_final || !source->read_ahead(source);
        if (!refresh(logs, log, true))
            return false;
    }
    return true;
}

/*
 * Some runtimes write their perf map only as they exit. Until then, the only sign that one is
 * coming is a sample in anonymous code.
 */
static bool needs_perf_map(const struct jit_logs *logs, const struct process_jit *jit, uint64_t pc,
                           const unspool_space *space)
{
    if (logs->awaited != AWAIT_ALL_LOGS || jit->dumps || jit->perf_map->exists || jit->stored ||
        logs->binaries->source->kernel != RECORDED_KERNEL_OURS)
        return false;
    const struct region *region = us_space_region(space, pc);
    return region && !region->code && region->tag == jit->perf_map->binary;
}

static bool replay(struct jit_logs *logs, struct process_jit *jit, struct jit_log *log,
                   uint64_t time, uint64_t pc, unspool_space *space)
{
    /* A batch that is slow to fill may get samples that were taken after its logs were read. */
    bool is_stale = log->read_at && time > log->read_at && time <= monotonic_time();
    if (!refresh(logs, log, is_stale))
        return false;
    if (is_live(logs) && !log->stored) {
        if (!await(logs, log, time, needs_perf_map(logs, jit, pc, space)))
            return false;
        jit->perf_map->was_late |=
            is_behind(log, time) && (log->is_dump || logs->awaited != AWAIT_JITDUMPS);
    }
    uint64_t *used_size = &log->binary->generated_size;
    if (!log->is_dump && !log->stored) {
        size_t first = log->applied_count;
        log->applied_count = log->changes.list.count;
        return us_apply_perf_map(space, &log->changes, first, log->binary, used_size);
    }
    for (; log->applied_count < log->changes.list.count; log->applied_count++) {
        const struct jit_change *change = &log->changes.list.items[log->applied_count];
        if (log->is_timed && change->time > time)
            break;
        if (!us_apply_jit_change(space, change, log->binary, used_size))
            return false;
    }
    return true;
}

bool us_replay_jit_logs(struct jit_logs *logs, struct process_jit *jit, int32_t pid, uint64_t time,
                        uint64_t pc, unspool_space *space)
{
    if (!jit->perf_map) {
        struct mapping anonymous = {BINARY_ANONYMOUS, pid, jit->code_address, .path = ""};
        if (!(jit->perf_map = new_log_of_file(logs, &anonymous)))
            return false;
    }
    /* A perf map has no times, so it goes first, and a jitdump's entries replace the map's. */
    bool is_whole = replay(logs, jit, jit->perf_map, time, pc, space);
    for (struct jit_log *log = jit->dumps; is_whole && log; log = log->next)
        is_whole = replay(logs, jit, log, time, pc, space);
    /* Stored names win over those of files. A jitdump is not that of a program before an exec. */
    bool are_final = logs->binaries->source->stored_names->has_final_logs;
    is_whole = is_whole && add_stored_logs(logs, jit, pid);
    for (struct jit_log *log = jit->stored; is_whole && log; log = log->next) {
        if (!log->is_dump || !are_final || has_jitdump(jit, log->stored->path))
            is_whole = replay(logs, jit, log, time, pc, space);
    }
    jit->perf_map->has_other_logs = jit->dumps || jit->inherits_names;
    jit->perf_map->binary->trouble =
        jit->dumps || jit->stored || jit->perf_map->changes.list.count
            ? NULL
            : "there is no such perf map and no jitdump, so generated code has no names";
    return is_whole;
}

/* Generated code that no log has named is all at offset 0 of its process's anonymous binary. */
static bool has_unnamed_frames(const struct binary *anonymous)
{
    for (uint64_t kind = 0; kind < LOCATION_KINDS; kind++) {
        if (us_map_get(&anonymous->locations, kind))
            return true;
    }
    return false;
}

void us_warn_of_late_jit_logs(struct jit_logs *logs, const struct warner *warner)
{
    warner = logs->late_warner ? logs->late_warner : warner;
    for (struct jit_log *log = logs->newest; log; log = log->older) {
        if (log->stored || log->is_replaced)
            continue;
        if (log->is_dump && log->exists && !log->dump.file.size && !is_live(logs))
            us_warn_of_jit_file(&log->dump.file, "it is empty; its runtime may write it at exit");
        if (log->is_dump || !is_live(logs) || !has_unnamed_frames(log->binary))
            continue;
        bool has_appeared =
            !log->exists && logs->awaited != AWAIT_JITDUMPS && reach_file(logs, log);
        if (!log->was_late && !has_appeared)
            continue;
        log->binary->trouble = NULL;
        us_warn(
            warner,
            "process %" PRId32 " wrote its jitdump or perf map too late, so some generated code "
            "has no names, and its stacks may be cut; save perf's recording to a file, and read "
            "that once the process has exited",
            log->pid);
    }
}

/* ---- Storing and freeing them ---- */

/* A live perf map is read afresh, as it may have been written anew since. */
static bool read_to_end(struct jit_logs *logs, struct jit_log *log, struct jit_changes *afresh)
{
    if (!is_live(logs))
        return true;
    if (log->is_dump || !log->dump.file.done_size || !reach_file(logs, log))
        return refresh(logs, log, true);
    log->dump.file.done_size = 0;
    return us_read_perf_map(&log->dump.file, log->is_final, afresh);
}

/* Gives the keeper a log that is not replayed again. Returns false if memory ran out. */
static bool keep_log(struct jit_logs *logs, struct jit_log *log)
{
    if (!logs->keeper.keep || log->is_replaced || !log->last_read)
        return true;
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
    for (size_t i = 0; !log->is_timed && i < kept.changes.list.count; i++)
        kept.changes.list.items[i].time = 0;
    /* A process with no names at all is left open, for a log that the user may yet find. */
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
        has_memory = keep_log(logs, log);
    reverse_logs(logs);
    return has_memory;
}

static void free_first_log(struct jit_logs *logs, struct jit_log **list)
{
    struct jit_log *log = *list;
    *list = log->older;
    logs->binaries->size -= log->counted_size;
    release_file(logs, log);
    us_free_jit_changes(&log->changes);
    us_free_jitdump(&log->dump);
    us_text_free(&log->path);
    free(log);
}

bool us_free_unused_jit_logs(struct jit_logs *logs)
{
    bool has_memory = true;
    for (struct jit_log **list = &logs->newest; *list;) {
        if ((*list)->binary->use == USE_NONE) {
            has_memory = has_memory && keep_log(logs, *list);
            free_first_log(logs, list);
        } else {
            list = &(*list)->older;
        }
    }
    return has_memory;
}

void us_jit_logs_free(struct jit_logs *logs)
{
    while (logs->newest)
        free_first_log(logs, &logs->newest);
}
