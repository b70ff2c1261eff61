#include "profile/jit_logs.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdlib.h>

#include "base/posix/clock.h"
#include "jit/paths.h"
#include "jit/perf_map.h"
#include "profile/jit_log_files.h"
#include "profile/jit_log_reading.h"
#include "profile/locations.h"

enum {
    MOST_LIVE_JITDUMPS = 64, /* Of one process. */
};

/* False for a process of another machine, as nothing is known of it. */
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
        if (!us_refresh_log(logs, log, true))
            return false;
        us_release_log_file(logs, log);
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

static struct jit_log *new_log_of_file(struct jit_logs *logs, const struct mapping *mapping)
{
    struct jit_log *log = make_room_to_hold(logs) ? new_log(logs, mapping) : NULL;
    if (!log)
        return NULL;
    const struct stored_log *stored = stored_copy_of(logs, log);
    log->is_replaced = stored && stored->is_closed;
    log->dump.file =
        (struct jit_file){.warner = *logs->binaries->warner, .guard = logs->binaries->guard};
    if (!log->is_replaced)
        us_find_log_file(logs, log);
    log->dump.file.path = us_text_string(&log->path);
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

/* The number is limited, as each jitdump of a live process is read again for every batch. */
static bool has_too_many_jitdumps(const struct jit_logs *logs, const struct process_jit *jit)
{
    size_t count = 0;
    for (const struct jit_log *known = jit->dumps; known; known = known->next)
        count++;
    if (count < MOST_LIVE_JITDUMPS || !logs->binaries->guard.is_live)
        return false;
    us_warn_of_jit_file(&jit->dumps->dump.file, "its process's further jitdumps are left out");
    return true;
}

bool us_add_jitdump(struct jit_logs *logs, struct process_jit *jit, const struct mapping *marker,
                    uint64_t time)
{
    if (has_jitdump(jit, marker->path) || has_too_many_jitdumps(logs, jit))
        return true;
    struct jit_log *log = new_log_of_file(logs, marker);
    if (!log)
        return false;
    log->marker_time = time;
    log->next = jit->dumps;
    jit->dumps = log;
    jit->code_address = jit->code_address ? jit->code_address : marker->start;
    if (!log->is_replaced && !us_reach_log_file(logs, log) && !stored_copy_of(logs, log))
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
        /* `is_jitdump` keeps the path as it is: a child may use its parent's perf map. */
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
                           us_reach_log_file(logs, jit->perf_map);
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
    while (!log->ends_waiting && (us_is_log_behind(log, time) || (must_exist && !log->exists))) {
        log->is_final = has_exited(logs, log->pid);
        log->ends_waiting = log->is_final || !source->read_ahead(source);
        if (!us_refresh_log(logs, log, true))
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
    bool is_stale =
        log->read_at && time > log->read_at && time <= present_time_of(logs->binaries->source);
    if (!us_refresh_log(logs, log, is_stale))
        return false;
    if (logs_are_live(logs) && !log->stored && !jit->needs_no_logs) {
        if (!await(logs, log, time, needs_perf_map(logs, jit, pc, space)))
            return false;
        jit->perf_map->was_late |=
            us_is_log_behind(log, time) && (log->is_dump || logs->awaited != AWAIT_JITDUMPS);
    }
    /* Code may since have been replaced by entries that were not read, so no name is sure. */
    if (log->dump.file.is_too_large) {
        bool was_applied = log->applied_count;
        log->applied_count = 0;
        return !was_applied || unspool_space_remove_code(space, 0, UINT64_MAX, NULL);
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
    /*
     * Stored names go last, to win over those of files. A final jitdump counts only once the
     * process has mapped it, as it may be of the program after an exec.
     */
    bool are_final = logs->binaries->source->stored_names->has_final_logs;
    is_whole = is_whole && add_stored_logs(logs, jit, pid);
    for (struct jit_log *log = jit->stored; is_whole && log; log = log->next) {
        if (!log->is_dump || !are_final || has_jitdump(jit, log->stored->path))
            is_whole = replay(logs, jit, log, time, pc, space);
    }
    jit->perf_map->has_other_logs = jit->dumps || jit->inherits_names;
    jit->perf_map->binary->trouble =
        jit->dumps || jit->stored || jit->perf_map->changes.list.count ||
                jit->perf_map->dump.file.is_unusable || jit->perf_map->dump.file.is_too_large
            ? NULL
            : us_why_no_jit_names(jit->runtime);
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
        if (log->is_dump && log->exists && !log->dump.file.size && !logs_are_live(logs))
            us_warn_of_jit_file(&log->dump.file, "it is empty; its runtime may write it at exit");
        if (log->is_dump || !logs_are_live(logs) || !has_unnamed_frames(log->binary) ||
            log->binary->is_named_by_runtime)
            continue;
        bool has_appeared =
            !log->exists && logs->awaited != AWAIT_JITDUMPS && us_reach_log_file(logs, log);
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

/* ---- Freeing them ---- */

static void free_first_log(struct jit_logs *logs, struct jit_log **list)
{
    struct jit_log *log = *list;
    *list = log->older;
    logs->binaries->size -= log->counted_size;
    logs->size -= log->counted_size;
    us_release_log_file(logs, log);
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
            has_memory = has_memory && us_keep_jit_log(logs, *list);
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
