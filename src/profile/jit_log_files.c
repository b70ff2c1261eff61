#include "profile/jit_log_files.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "jit/perf_map.h"
#include "locate/locator.h"
#include "procfs/maps.h"
#include "procfs/tasks.h"

static bool holds_descriptor(const struct jit_log *log)
{
    return log->held_file >= 0 || log->held_folder >= 0;
}

static bool may_hold(const struct jit_logs *logs, const struct jit_log *log)
{
    return logs_are_live(logs) && !log->is_final &&
           (holds_descriptor(log) || logs->held_count < MOST_HELD_LOGS);
}

/* Opens the log's `held_file` or `held_folder`. Returns whether that worked. */
static bool hold(struct jit_logs *logs, struct jit_log *log, int *descriptor, const char *path,
                 int flags)
{
    bool was_holding = holds_descriptor(log);
    *descriptor = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC | O_NOCTTY | flags);
    if (*descriptor >= 0 && !was_holding)
        logs->held[logs->held_count++] = log;
    return *descriptor >= 0;
}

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

bool us_is_writer_running(const struct jit_logs *logs, const struct jit_log *log)
{
    if (logs->binaries->source->kernel != RECORDED_KERNEL_OURS)
        return false;
    struct text maps = {0};
    bool has_address = false;
    for (struct cursor lines = cursor_over(read_task_file(log->pid, "maps", &maps));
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
    struct stat inner, outer;
    bool is_ours = !folder.failed && strcmp(own, log->binary->path) == 0 &&
                   stat(theirs, &inner) == 0 && stat(theirs + strlen(root), &outer) == 0 &&
                   inner.st_dev == outer.st_dev && inner.st_ino == outer.st_ino;
    if (!is_ours && hold(logs, log, &log->held_folder, theirs, O_DIRECTORY))
        us_text_format(&log->path_in_held_folder, "/proc/self/fd/%d/%s", log->held_folder, name);
    log->path.failed |= folder.failed || log->path_in_held_folder.failed;
    us_text_free(&folder);
}

void us_find_log_file(struct jit_logs *logs, struct jit_log *log)
{
    const struct sample_source *source = logs->binaries->source;
    const char *path = log->binary->path, *symfs = logs->binaries->options->locator->symfs;
    struct text folder = {0}, inner = {0};
    if (*symfs) {
        try_path(log, symfs, path);
        try_path(log, symfs, us_path_base_name(path));
    }
    if (us_is_writer_running(logs, log)) {
        us_text_format(&folder, "/proc/%" PRId32 "/root", log->pid);
        add_inner_map_path(log->pid, &inner);
        const char *own = log->is_dump ? path : us_text_string(&inner);
        /* A path through /proc dies with the process, so the plain one is better if it serves. */
        if (strcmp(own, path) != 0 || access(path, F_OK) != 0) {
            try_path(log, us_text_string(&folder), own);
            if (may_hold(logs, log))
                hold_folder(logs, log, us_text_string(&folder), own);
        }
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

bool us_reach_log_file(struct jit_logs *logs, struct jit_log *log)
{
    const char *path = us_text_string(&log->path);
    if (!is_found(log))
        path = log->held_folder >= 0 ? us_text_string(&log->path_in_held_folder) : NULL;
    struct stat status;
    bool exists = path && stat(path, &status) == 0;
    if (exists && may_hold(logs, log) && log->held_file < 0 && S_ISREG(status.st_mode))
        hold(logs, log, &log->held_file, path, 0);
    if (!exists && log->held_file >= 0) {
        (void)snprintf(log->path_of_held_file, sizeof log->path_of_held_file, "/proc/self/fd/%d",
                       log->held_file);
        path = log->path_of_held_file;
        exists = true;
    }
    log->dump.file.detour = exists ? path : NULL;
    return exists;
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
    us_text_free(&log->path_in_held_folder);
}
