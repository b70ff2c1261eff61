#include "profile/jit_logs.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "base/sort.h"
#include "jit/perf_map.h"
#include "locate/locator.h"
#include "procfs/maps.h"
#include "procfs/tasks.h"
#include "profile/locations.h"
#include "profile/source.h"

#define SECOND UINT64_C(1000000000)

enum {
    SMALLEST_BUFFER = 4096,
};

static bool is_live(const struct jit_logs *logs)
{
    return !logs->binaries->source->total_size;
}

/* ---- Finding the files ---- */

static bool is_found(struct jit_log *log)
{
    return access(us_text_string(&log->path), F_OK) == 0;
}

static void try_path(struct jit_log *log, const char *folder, const char *path)
{
    if (log->path.size && is_found(log))
        return;
    log->path.size = 0;
    us_text_format(&log->path, "%s%s%s", folder, *folder && *path != '/' ? "/" : "", path);
}

/* The pid may be another process's by now, which is unlikely to have memory at the same address. */
static bool is_still_running(int32_t pid, uint64_t address)
{
    struct text maps = {0};
    bool has_address = false;
    for (struct cursor lines = cursor_over(read_task_file(pid, "maps", &maps));
         !has_address && cursor_left(&lines);) {
        struct maps_line line = cursor_maps_line(&lines);
        has_address = line.start <= address && address < line.end;
    }
    us_text_free(&maps);
    return has_address;
}

/* A process in a container names its perf map after the pid that it has in there. */
static void add_inner_map_path(int32_t pid, struct text *path)
{
    struct text status = {0};
    us_add_perf_map_path(path, read_task_file(pid, "status", &status));
    us_text_free(&status);
}

/* Sets the log's path: where the file is, or else the recorded path, where it may yet appear. */
static void find_file(const struct jit_logs *logs, struct jit_log *log, int32_t pid,
                      uint64_t address)
{
    const struct sample_source *source = logs->binaries->source;
    const char *path = log->binary->path, *symfs = logs->binaries->options->locator->symfs;
    struct text folder = {0}, inner = {0};
    if (*symfs) {
        try_path(log, symfs, path);
        try_path(log, symfs, us_path_base_name(path));
    }
    if (source->kernel == RECORDED_KERNEL_OURS && is_still_running(pid, address)) {
        us_text_format(&folder, "/proc/%" PRId32 "/root", pid);
        add_inner_map_path(pid, &inner);
        const char *own = log->is_dump ? path : us_text_string(&inner);
        /* A path through /proc dies with the process, so the plain one is better if it serves. */
        if (strcmp(own, path) != 0 || access(path, F_OK) != 0)
            try_path(log, us_text_string(&folder), own);
    }
    try_path(log, "", path);
    folder.size = 0;
    text_add(&folder, source->name, (size_t)(us_path_base_name(source->name) - source->name));
    text_add_char(&folder, '.');
    try_path(log, us_text_string(&folder), us_path_base_name(path));
    try_path(log, "", path);
    log->path.failed |= folder.failed || inner.failed;
    us_text_free(&folder);
    us_text_free(&inner);
}

static struct jit_log *new_log(struct jit_logs *logs, const struct mapping *mapping, bool is_dump)
{
    const unspool_recording_options *options = logs->binaries->options;
    struct jit_log *log = calloc(1, sizeof *log);
    if (!log)
        return NULL;
    log->older = logs->newest;
    logs->newest = log;
    log->is_dump = is_dump;
    log->pid = mapping->pid;
    log->binary = us_binary_of_mapping(logs->binaries, mapping);
    if (log->binary)
        find_file(logs, log, mapping->pid, mapping->start);
    log->dump.file = (struct jit_file){.path = us_text_string(&log->path),
                                       .warner = {options->warn, options->warn_context}};
    return log->binary && !log->path.failed ? log : NULL;
}

bool us_add_jitdump(struct jit_logs *logs, struct process_jit *jit, const struct mapping *marker,
                    uint64_t time)
{
    for (const struct jit_log *known = jit->dumps; known; known = known->next_dump) {
        if (strcmp(known->binary->path, marker->path) == 0)
            return true;
    }
    struct jit_log *log = new_log(logs, marker, true);
    if (!log)
        return false;
    log->marker_time = time;
    log->next_dump = jit->dumps;
    jit->dumps = log;
    jit->code_address = jit->code_address ? jit->code_address : marker->start;
    if (!is_found(log))
        us_warn_of_jit_file(&log->dump.file,
                            "this jitdump was not found; put it beside the recording");
    return true;
}

/* ---- Replaying them ---- */

/* Runtimes set a jitdump's flag for its clock wrongly, so its first time is the better evidence. */
static bool has_recorded_clock(const struct jit_logs *logs, const struct jit_log *log,
                               uint64_t first)
{
    if (!logs->binaries->source->has_monotonic_clock)
        return false;
    if (!log->marker_time)
        return !log->dump.has_processor_clock && first < SECOND * 86400 * 3650;
    uint64_t latest = log->marker_time + (log->dump.has_processor_clock ? 10 : 86400) * SECOND;
    return first <= latest && first + 10 * SECOND >= log->marker_time;
}

static bool read_log(const struct jit_logs *logs, struct jit_log *log)
{
    struct jit_changes *changes = &log->changes;
    size_t known_count = changes->list.count;
    bool is_finished = !is_live(logs) || log->is_final;
    log->exists = log->exists || is_found(log);
    if (!log->is_dump)
        return us_read_perf_map(&log->dump.file, is_finished, changes);
    if (!us_read_jitdump(&log->dump, is_finished, changes))
        return false;
    if (changes->list.count == known_count)
        return true;
    if (!known_count) {
        log->is_timed = has_recorded_clock(logs, log, changes->list.items[0].time);
        if (!log->is_timed)
            us_warn(&log->dump.file.warner,
                    "%s: its clock is not the recording's, so the last code at each address is "
                    "taken; record with -k mono",
                    log->dump.file.path);
    }
    return us_sort_by_key(changes->list.items + log->applied_count,
                          changes->list.count - log->applied_count, sizeof(struct jit_change));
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

/* A live source's logs grow, so they are read again for each batch. */
static bool refresh(struct jit_logs *logs, struct jit_log *log, bool must_read)
{
    uint64_t batch_number = logs->binaries->batch_number;
    if (!must_read && log->last_read && (log->last_read == batch_number || !is_live(logs)))
        return true;
    log->last_read = batch_number;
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
    if (logs->awaited != AWAIT_ALL_LOGS || jit->dumps || jit->perf_map->exists ||
        logs->binaries->source->kernel != RECORDED_KERNEL_OURS)
        return false;
    const struct region *region = us_space_region(space, pc);
    return region && !region->code && region->tag == jit->perf_map->binary;
}

static bool replay(struct jit_logs *logs, struct process_jit *jit, struct jit_log *log,
                   uint64_t time, uint64_t pc, unspool_space *space)
{
    if (!refresh(logs, log, false))
        return false;
    if (is_live(logs)) {
        if (!await(logs, log, time, needs_perf_map(logs, jit, pc, space)))
            return false;
        jit->perf_map->was_late |=
            is_behind(log, time) && (log->is_dump || logs->awaited != AWAIT_JITDUMPS);
    }
    uint64_t *used_size = &log->binary->generated_size;
    if (!log->is_dump) {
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
        if (!(jit->perf_map = new_log(logs, &anonymous, false)))
            return false;
    }
    /* A perf map has no times, so it goes first, and a jitdump's entries replace the map's. */
    bool is_whole = replay(logs, jit, jit->perf_map, time, pc, space);
    for (struct jit_log *log = jit->dumps; is_whole && log; log = log->next_dump)
        is_whole = replay(logs, jit, log, time, pc, space);
    jit->perf_map->binary->trouble =
        jit->dumps || jit->perf_map->changes.list.count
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
        if (log->is_dump && log->exists && !log->dump.file.size && !is_live(logs))
            us_warn_of_jit_file(&log->dump.file, "it is empty; its runtime may write it at exit");
        if (log->is_dump || !is_live(logs) || !has_unnamed_frames(log->binary))
            continue;
        bool has_appeared = !log->exists && logs->awaited != AWAIT_JITDUMPS && is_found(log);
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

static void free_first_log(struct jit_logs *logs, struct jit_log **list)
{
    struct jit_log *log = *list;
    *list = log->older;
    logs->binaries->size -= log->counted_size;
    us_free_jit_changes(&log->changes);
    us_free_jitdump(&log->dump);
    us_text_free(&log->path);
    free(log);
}

void us_free_unused_jit_logs(struct jit_logs *logs)
{
    for (struct jit_log **list = &logs->newest; *list;) {
        if ((*list)->binary->use == USE_NONE)
            free_first_log(logs, list);
        else
            list = &(*list)->older;
    }
}

void us_jit_logs_free(struct jit_logs *logs)
{
    while (logs->newest)
        free_first_log(logs, &logs->newest);
}
