/*
 * Removing the files that runtimes write because we asked, and no others. Only a living writer can
 * prove that, so a thread looks at each file as it is opened. V8's logs, which it puts in the
 * program's own folder, go at once. The files of names go when the recording has read them.
 */
#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "jit_names.h"

enum {
    MOST_FOLDERS = 2,
    SWEEP_MILLISECONDS = 200,
};

struct folder {
    int descriptor, watch;
};

struct names_file {
    struct names_file *older;
    const struct folder *folder;
    struct stat status;
    char name[sizeof "perfinfo-2147483647.map"];
    bool must_be_v8s;
};

/* A node that writes logs. It makes one more for each worker, wherever it is by then. */
struct logger {
    struct logger *next;
    pid_t pid;
    int folder; /* Its working folder as last seen, or -1. */
    int watch;  /* Of that. */
};

static struct {
    const struct jit_request *request; /* NULL unless files are expected. */
    time_t began;
    int events, stop;
    pthread_t thread;
    bool is_watching, has_node_run;
    struct folder folders[MOST_FOLDERS];
    size_t folder_count;
    struct names_file *newest;
    struct logger *loggers;
} state;

/* A link is never followed, as anyone can put one in /tmp. */
static bool is_plain_file(int folder, const char *name, struct stat *status)
{
    return fstatat(folder, name, status, AT_SYMLINK_NOFOLLOW) == 0 && S_ISREG(status->st_mode);
}

static int watch_folder(int descriptor, uint32_t events)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/self/fd/%d", descriptor);
    return inotify_add_watch(state.events, path, events | IN_MASK_ADD);
}

/* ---- V8's logs ---- */

static bool is_log_of(const char *name, pid_t pid)
{
    char pattern[64];
    snprintf(pattern, sizeof pattern, "isolate-0x*-%d-v8.log", (int)pid);
    return fnmatch(pattern, name, 0) == 0;
}

/* Removes the logs that it has open. Returns how many. */
static int remove_open_logs(pid_t pid)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "/proc/%d/fd", (int)pid);
    DIR *descriptors = opendir(path);
    if (!descriptors)
        return 0;
    int count = 0;
    for (struct dirent *entry; (entry = readdir(descriptors));) {
        ssize_t size = readlinkat(dirfd(descriptors), entry->d_name, path, sizeof path - 1);
        path[size > 0 ? size : 0] = '\0';
        char *slash = strrchr(path, '/');
        if (!slash || !is_log_of(slash + 1, pid))
            continue;
        *slash = '\0';
        int folder = open(*path ? path : "/", O_PATH | O_DIRECTORY | O_CLOEXEC);
        struct stat named, held;
        count += is_plain_file(folder, slash + 1, &named) &&
                 fstatat(dirfd(descriptors), entry->d_name, &held, 0) == 0 &&
                 is_same_inode(&named, &held) && unlinkat(folder, slash + 1, 0) == 0;
        if (folder >= 0)
            close(folder);
    }
    closedir(descriptors);
    return count;
}

/* Returns false if it has ended. */
static bool follow_logger(struct logger *logger)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/cwd", (int)logger->pid);
    int folder = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return false;
    if (logger->folder >= 0)
        close(logger->folder);
    logger->folder = folder;
    int watch = watch_folder(folder, IN_CREATE);
    if (watch != logger->watch)
        remove_open_logs(logger->pid);
    logger->watch = watch;
    return true;
}

static void add_logger(pid_t pid)
{
    struct logger *logger = remove_open_logs(pid) > 0 ? malloc(sizeof *logger) : NULL;
    if (!logger)
        return;
    *logger = (struct logger){state.loggers, pid, -1, -1};
    state.loggers = logger;
    follow_logger(logger);
}

static void remove_new_log(const struct inotify_event *event)
{
    for (const struct logger *logger = state.loggers; logger; logger = logger->next) {
        if (logger->watch == event->wd && is_log_of(event->name, logger->pid))
            unlinkat(logger->folder, event->name, 0);
    }
}

/* ---- Files of names ---- */

/* The pid in a name of this form, or 0. */
static pid_t pid_in_name(const char *name, const char *start, const char *ending)
{
    if (strncmp(name, start, strlen(start)) != 0)
        return 0;
    const char *digits = name + strlen(start);
    size_t count = strspn(digits, "0123456789");
    return count < 10 && strcmp(digits + count, ending) == 0 ? (pid_t)strtol(digits, NULL, 10) : 0;
}

static bool is_known(const struct folder *folder, const char *name)
{
    const struct names_file *file = state.newest;
    while (file && (file->folder != folder || strcmp(file->name, name) != 0))
        file = file->older;
    return file;
}

/* Every opening counts, since a runtime writes over the file of an earlier process with its pid. */
static void examine_file(const struct folder *folder, const char *name)
{
    pid_t map_pid = pid_in_name(name, "perf-", ".map"), pid = map_pid;
    pid = pid ? pid : pid_in_name(name, "jit-", ".dump");
    pid = pid ? pid : pid_in_name(name, "perfinfo-", ".map"); /* Up to .NET 7. */
    struct names_file file = {.older = state.newest, .folder = folder};
    if (!pid || is_known(folder, name) || !is_plain_file(folder->descriptor, name, &file.status))
        return;
    struct caused_files caused = files_caused_in(pid, state.request);
    file.must_be_v8s = map_pid && caused.v8_map;
    if (file.must_be_v8s && caused.v8_logs)
        add_logger(pid);
    if (!file.must_be_v8s && !caused.of_dotnet)
        return;
    struct names_file *kept = malloc(sizeof *kept);
    if (kept) {
        snprintf(file.name, sizeof file.name, "%s", name);
        *kept = file;
        state.newest = kept;
    }
}

/* Python, Java and others write perf maps too, and inherit NODE_OPTIONS to no effect. */
static bool is_v8s_map(const struct names_file *file)
{
    static const char *const kinds[] = {
        "Builtin:",  "JS:",     "Eval:", "Script:",  "LazyCompile:",     "InterpretedFunction:",
        "Function:", "RegExp:", "Stub:", "Handler:", "BytecodeHandler:", "RegExp.",
    };
    char line[100] = "";
    int map = openat(file->folder->descriptor, file->name,
                     O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (map < 0)
        return false;
    (void)!read(map, line, sizeof line - 1);
    close(map);
    const char *name = line;
    for (int field = 0; field < 2; field++) {
        name += strcspn(name, " ");
        name += *name == ' ';
    }
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++) {
        if (strncmp(name, kinds[i], strlen(kinds[i])) == 0)
            return true;
    }
    return false;
}

/* A file that has not been written since we began is an earlier process's, and stays. */
static void remove_file(const struct names_file *file)
{
    struct stat status;
    if (is_plain_file(file->folder->descriptor, file->name, &status) &&
        is_same_inode(&status, &file->status) && status.st_mtime >= state.began &&
        (!file->must_be_v8s || is_v8s_map(file)))
        unlinkat(file->folder->descriptor, file->name, 0);
}

/* ---- Watching ---- */

static void take_events(void)
{
    _Alignas(struct inotify_event) char buffer[16 << 10];
    for (ssize_t size; (size = read(state.events, buffer, sizeof buffer)) > 0;) {
        const struct inotify_event *event;
        for (char *at = buffer; at < buffer + size; at += sizeof *event + event->len) {
            event = (const struct inotify_event *)(void *)at;
            if (event->len && (event->mask & IN_CREATE))
                remove_new_log(event);
            for (size_t i = 0; event->len && i < state.folder_count; i++) {
                if (state.folders[i].watch == event->wd && (event->mask & IN_OPEN))
                    examine_file(&state.folders[i], event->name);
            }
        }
    }
}

/* Follows each logger to its present folder, and forgets those that have ended, or all. */
static void sweep_loggers(bool is_last)
{
    for (struct logger **place = &state.loggers, *logger; (logger = *place);) {
        if (follow_logger(logger) && !is_last) {
            place = &logger->next;
            continue;
        }
        if (logger->folder >= 0)
            close(logger->folder);
        *place = logger->next;
        free(logger);
    }
}

static void *watch(__attribute__((unused)) void *nothing)
{
    struct pollfd sources[] = {{state.events, POLLIN, 0}, {state.stop, POLLIN, 0}};
    while (!sources[1].revents) {
        poll(sources, 2, state.loggers ? SWEEP_MILLISECONDS : -1);
        take_events();
        sweep_loggers(false);
    }
    return NULL;
}

static bool add_folder(const char *path)
{
    struct folder folder = {.descriptor = path ? open(path, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1};
    if (folder.descriptor < 0 || (folder.watch = watch_folder(folder.descriptor, IN_OPEN)) < 0)
        return false;
    state.folders[state.folder_count++] = folder;
    return true;
}

bool expect_jit_files(const struct jit_request *request)
{
    if ((state.events = inotify_init1(IN_NONBLOCK | IN_CLOEXEC)) < 0 ||
        (state.stop = eventfd(0, EFD_CLOEXEC)) < 0 || !add_folder("/tmp"))
        return false;
    if (!add_folder(getenv("DOTNET_PerfMapJitDumpPath")))
        add_folder(getenv("COMPlus_PerfMapJitDumpPath"));
    state.request = request;
    state.began = time(NULL);
    return true;
}

void watch_jit_files(void)
{
    if (!state.request)
        return;
    sigset_t all, old;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &old);
    state.is_watching = pthread_create(&state.thread, NULL, watch, NULL) == 0;
    pthread_sigmask(SIG_SETMASK, &old, NULL);
}

void clear_jit_files(bool keeps_names)
{
    if (!state.is_watching)
        return;
    state.is_watching = false;
    eventfd_write(state.stop, 1);
    pthread_join(state.thread, NULL);
    sweep_loggers(true);
    /* Closing `events` now would wait some 20 ms for the kernel to let go of these. */
    for (size_t i = 0; i < state.folder_count; i++)
        inotify_rm_watch(state.events, state.folders[i].watch);
    for (struct names_file *file; (file = state.newest); free(file)) {
        state.newest = file->older;
        state.has_node_run |= file->must_be_v8s && is_v8s_map(file);
        if (!keeps_names)
            remove_file(file);
    }
}

bool has_node_run(void)
{
    return state.has_node_run;
}
