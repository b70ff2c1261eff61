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
#include "profile/source.h"

#define HOLDING_FLAGS (O_RDONLY | O_NONBLOCK | O_CLOEXEC | O_NOCTTY)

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

/* Holds the folder of the log at `own` under `root`, unless the recorded path leads there too. */
static void hold_folder(struct jit_log *log, const char *root, const char *own)
{
    const char *name = us_path_base_name(own);
    struct text folder = {0};
    us_text_format(&folder, "%s%.*s", root, (int)(name - own), own);
    const char *theirs = us_text_string(&folder);
    struct stat inner, outer;
    bool is_ours = !folder.failed && strcmp(own, log->binary->path) == 0 &&
                   stat(theirs, &inner) == 0 && stat(theirs + strlen(root), &outer) == 0 &&
                   inner.st_dev == outer.st_dev && inner.st_ino == outer.st_ino;
    if (!is_ours && (log->held_folder = open(theirs, HOLDING_FLAGS | O_DIRECTORY)) >= 0)
        us_text_format(&log->path_in_held_folder, "/proc/self/fd/%d/%s", log->held_folder, name);
    log->path.failed |= folder.failed || log->path_in_held_folder.failed;
    us_text_free(&folder);
}

void us_find_log_file(const struct jit_logs *logs, struct jit_log *log, bool may_hold)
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
            if (may_hold)
                hold_folder(log, us_text_string(&folder), own);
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

bool us_reach_log_file(struct jit_log *log, bool may_hold)
{
    const char *path = us_text_string(&log->path);
    if (!is_found(log))
        path = log->held_folder >= 0 ? us_text_string(&log->path_in_held_folder) : NULL;
    struct stat status;
    bool exists = path && stat(path, &status) == 0;
    if (exists && may_hold && log->held_file < 0 && S_ISREG(status.st_mode))
        log->held_file = open(path, HOLDING_FLAGS);
    if (!exists && log->held_file >= 0) {
        (void)snprintf(log->path_of_held_file, sizeof log->path_of_held_file, "/proc/self/fd/%d",
                       log->held_file);
        path = log->path_of_held_file;
        exists = true;
    }
    log->dump.file.detour = exists ? path : NULL;
    return exists;
}

void us_release_log_file(struct jit_log *log)
{
    if (log->held_file >= 0)
        close(log->held_file);
    if (log->held_folder >= 0)
        close(log->held_folder);
    log->held_file = log->held_folder = -1;
    log->dump.file.detour = NULL;
    us_text_free(&log->path_in_held_folder);
}
