#include "profile/jit_log_files.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "jit/perf_map.h"
#include "locate/locator.h"
#include "procfs/maps.h"
#include "procfs/tasks.h"

enum {
    MOST_READ_OF_MAPS = 16 << 20, /* With long paths, a process can make its list 256 MB long. */
};

static bool holds_descriptor(const struct jit_log *log)
{
    return log->held_file >= 0 || log->held_folder >= 0;
}

static bool may_hold(const struct jit_logs *logs, const struct jit_log *log)
{
    return logs_are_live(logs) && !log->is_final &&
           (holds_descriptor(log) || logs->held_count < MOST_HELD_LOGS);
}

/* Sets the log's `held_file` or `held_folder`. Returns whether the descriptor is valid. */
static bool hold(struct jit_logs *logs, struct jit_log *log, int *place, int descriptor)
{
    if (descriptor >= 0 && !holds_descriptor(log))
        logs->held[logs->held_count++] = log;
    *place = descriptor;
    return descriptor >= 0;
}

/* A remote file is not held: our copy of it would not grow, and the file might not answer. */
static void hold_file(struct jit_logs *logs, struct jit_log *log, const char *path)
{
    struct guarded_file opened;
    if (log->is_remote || !us_open_jit_file(&log->dump.file, path, &opened, NULL))
        return;
    log->is_remote = opened.facts.is_copy;
    if (log->is_remote)
        close(opened.descriptor);
    else
        hold(logs, log, &log->held_file, opened.descriptor);
}

static bool is_found(struct jit_log *log)
{
    return guarded_file_exists(&log->dump.file.guard, us_text_string(&log->path));
}

static void try_path(struct jit_log *log, const char *folder, const char *path)
{
    if (log->path.size && is_found(log))
        return;
    log->path.size = 0;
    us_text_format(&log->path, "%s%s%s", folder, *folder && *path != '/' ? "/" : "", path);
}

bool us_is_writer_running(const struct jit_logs *logs, const struct jit_log *log)
{
    if (logs->binaries->source->kernel != RECORDED_KERNEL_OURS)
        return false;
    struct text maps = {0};
    bool has_address = false;
    char path[32];
    (void)snprintf(path, sizeof path, "/proc/%" PRId32 "/maps", log->pid);
    us_file_read(path, MOST_READ_OF_MAPS, &maps, NULL);
    for (struct cursor lines = cursor_over(text_bytes(&maps));
         !has_address && cursor_left(&lines);) {
        struct maps_line line = cursor_maps_line(&lines);
        has_address = line.start <= log->address && log->address < line.end;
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

/* `own` is the log's path under its process's `root`. A folder that we see too is not held. */
static void hold_folder(struct jit_logs *logs, struct jit_log *log, const char *root,
                        const char *own)
{
    const char *name = us_path_base_name(own);
    struct text folder = {0};
    us_text_format(&folder, "%s%.*s", root, (int)(name - own), own);
    const char *theirs = us_text_string(&folder);
    const struct guard *guard = &log->dump.file.guard;
    struct file_status inner, outer;
    bool is_ours = !folder.failed && strcmp(own, log->binary->path) == 0 &&
                   us_guarded_status(guard, theirs, &inner) &&
                   us_guarded_status(guard, theirs + strlen(root), &outer) &&
                   inner.device == outer.device && inner.inode == outer.inode;
    if (!is_ours && hold(logs, log, &log->held_folder, us_guarded_folder(guard, theirs)))
        us_text_format(&log->path_in_held_folder, "/proc/self/fd/%d/%s", log->held_folder, name);
    log->path.failed |= folder.failed || log->path_in_held_folder.failed;
    us_text_free(&folder);
}

/* The log may be of another user's process, if that still runs, or of another user's recording. */
static void trust_likely_owner(const struct sample_source *source, struct jit_log *log)
{
    char process[32];
    (void)snprintf(process, sizeof process, "/proc/%" PRId32, log->pid);
    if (source->kernel != RECORDED_KERNEL_OURS || !us_trust_owner_of(&log->dump.file, process))
        us_trust_owner_of(&log->dump.file, source->name);
}

void us_find_log_file(struct jit_logs *logs, struct jit_log *log)
{
    const struct sample_source *source = logs->binaries->source;
    const char *path = log->binary->path, *symfs = logs->binaries->options->locator->symfs;
    struct text folder = {0}, inner = {0};
    trust_likely_owner(source, log);
    if (*symfs) {
        try_path(log, symfs, path);
        try_path(log, symfs, us_path_base_name(path));
    }
    if (us_is_writer_running(logs, log)) {
        struct jit_file *file = &log->dump.file;
        file->has_writer = us_find_process_user(&file->guard, log->pid, &file->guard.user);
        us_text_format(&folder, "/proc/%" PRId32 "/root", log->pid);
        add_inner_map_path(log->pid, &inner);
        const char *own = log->is_dump ? path : us_text_string(&inner);
        /* A path through /proc dies with the process, so the plain one is better if it serves. */
        if (strcmp(own, path) != 0 || !guarded_file_exists(&file->guard, path)) {
            try_path(log, us_text_string(&folder), own);
            if (may_hold(logs, log))
                hold_folder(logs, log, us_text_string(&folder), own);
        }
    }
    if (!us_is_strangers_log(&log->dump.file, path))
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

/* NULL if there is none. */
static const char *present_path(struct jit_log *log)
{
    if (is_found(log))
        return us_text_string(&log->path);
    const char *path = us_text_string(&log->path_in_held_folder);
    bool exists = log->held_folder >= 0 &&
                  !us_is_surely_missing(log->held_folder, us_path_base_name(path)) &&
                  guarded_file_exists(&log->dump.file.guard, path);
    return exists ? path : NULL;
}

bool us_reach_log_file(struct jit_logs *logs, struct jit_log *log)
{
    struct jit_file *file = &log->dump.file;
    /* A guard's walk is too slow for every batch, so a file that still has a name is kept to. */
    struct stat status;
    bool keeps_file = file->guard.is_on && log->held_file >= 0 &&
                      fstat(log->held_file, &status) == 0 && status.st_nlink;
    file->detour = keeps_file ? NULL : present_path(log);
    if (file->detour && may_hold(logs, log) && log->held_file < 0)
        hold_file(logs, log, file->detour);
    file->held = !file->detour && log->held_file >= 0 ? &log->held_file : NULL;
    return file->detour || file->held;
}

void us_release_log_file(struct jit_logs *logs, struct jit_log *log)
{
    for (size_t i = 0; holds_descriptor(log) && i < logs->held_count; i++) {
        if (logs->held[i] == log)
            logs->held[i] = logs->held[--logs->held_count];
    }
    if (log->held_file >= 0)
        close(log->held_file);
    if (log->held_folder >= 0)
        close(log->held_folder);
    log->held_file = log->held_folder = -1;
    log->dump.file.detour = NULL;
    log->dump.file.held = NULL;
    us_text_free(&log->path_in_held_folder);
}
