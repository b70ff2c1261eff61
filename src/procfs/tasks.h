/* What /proc shows of a process's threads. */
#ifndef UNSPOOL_PROCFS_TASKS_H
#define UNSPOOL_PROCFS_TASKS_H

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/words.h"
#include "procfs/status.h"

/*
 * A file of /proc, in place of what `contents` held. It is empty if it cannot be read, as when its
 * thread has ended. Only a lack of memory marks `contents` as failed.
 */
static inline struct bytes read_proc_file(const char *path, struct text *contents)
{
    enum {
        LARGEST_PROC_TEXT = 256 << 20
    };
    contents->size = 0;
    unspool_error error;
    if (us_file_read(path, LARGEST_PROC_TEXT, contents, &error))
        return text_bytes(contents);
    contents->failed |= error.status == UNSPOOL_ERROR_NO_MEMORY;
    return (struct bytes){0};
}

/* The same for a file of /proc/TID. */
static inline struct bytes read_task_file(int32_t tid, const char *name, struct text *contents)
{
    char path[64];
    (void)snprintf(path, sizeof path, "/proc/%" PRId32 "/%s", tid, name);
    return read_proc_file(path, contents);
}

/* The folder with an entry for each thread of a process, or with -1 for each process. */
static inline DIR *open_task_list(int32_t pid, unspool_error *error)
{
    char path[64] = "/proc";
    if (pid >= 0)
        (void)snprintf(path, sizeof path, "/proc/%" PRId32 "/task", pid);
    DIR *folder = opendir(path);
    if (!folder && (errno == ENOENT || errno == ESRCH))
        us_fail(error, UNSPOOL_ERROR_NO_FILE, "there is no process %" PRId32, pid);
    else if (!folder)
        us_fail_errno(error, path);
    return folder;
}

/* The next pid or tid in such a folder, or 0 at its end. */
static inline int32_t next_task_id(DIR *folder)
{
    for (const struct dirent *entry; (entry = readdir(folder));) {
        long id = strtol(entry->d_name, NULL, 10);
        if (id > 0)
            return (int32_t)id;
    }
    return 0;
}

struct task_stat {
    struct bytes name;
    char state; /* As ps shows it, or 0 if the thread is gone. */
    bool is_kernel_thread;
    int32_t parent;
    uint64_t user_ticks, kernel_ticks; /* These include the children that were waited for. */
    uint64_t start_ticks;              /* Since the machine was booted. */
    uint64_t resident_pages;
    uint64_t stack_start; /* The sp at the exec, or 0 if we may not know. */
};

/* The stat file of a thread, or with a tid of 0 of the whole process. See proc_pid_stat(5). */
static inline struct task_stat read_task_stat(int32_t pid, int32_t tid, struct text *contents)
{
    enum {
        PARENT = 4,
        FLAGS = 9,
        USER_TIME = 14,
        KERNEL_TIME,
        CHILDREN_USER_TIME,
        CHILDREN_KERNEL_TIME,
        START_TIME = 22,
        RESIDENT_PAGES = 24,
        STACK_START = 28,
        KERNEL_THREAD_FLAG = 0x200000,
    };
    char name[32] = "stat";
    if (tid)
        (void)snprintf(name, sizeof name, "task/%" PRId32 "/stat", tid);
    struct cursor line = cursor_over(read_task_file(pid, name, contents));
    cursor_until(&line, '(');
    struct bytes rest = cursor_rest(&line);
    size_t past_name = rest.size;
    while (past_name && rest.data[past_name - 1] != ')')
        past_name--;
    if (!past_name)
        return (struct task_stat){0};
    struct task_stat task = {.name = cursor_bytes(&line, past_name - 1)};
    cursor_skip(&line, strlen(") "));
    task.state = (char)cursor_u8(&line);
    uint64_t fields[STACK_START + 1];
    for (size_t i = PARENT; i < COUNT_OF(fields); i++) {
        struct cursor word = cursor_over(cursor_word(&line));
        fields[i] = cursor_decimal(&word);
    }
    task.parent = (int32_t)fields[PARENT];
    task.is_kernel_thread = fields[FLAGS] & KERNEL_THREAD_FLAG;
    task.user_ticks = fields[USER_TIME] + fields[CHILDREN_USER_TIME];
    task.kernel_ticks = fields[KERNEL_TIME] + fields[CHILDREN_KERNEL_TIME];
    task.start_ticks = fields[START_TIME];
    task.resident_pages = fields[RESIDENT_PAGES];
    task.stack_start = fields[STACK_START];
    return task;
}

/* The effective user of a process. Returns false if it is gone. */
static inline bool read_process_owner(int32_t pid, uint32_t *uid)
{
    char path[32];
    struct stat status;
    (void)snprintf(path, sizeof path, "/proc/%" PRId32, pid);
    if (stat(path, &status) != 0)
        return false;
    *uid = (uint32_t)status.st_uid;
    return true;
}

/* The namespaces that the machine starts with have fixed inode numbers. */
#define FIRST_TIME_NAMESPACE 0xeffffffaU
#define FIRST_PID_NAMESPACE 0xeffffffcU
#define FIRST_USER_NAMESPACE 0xeffffffdU

static inline bool is_in_first_namespace(const char *kind, uint32_t inode)
{
    char path[32];
    struct stat status;
    (void)snprintf(path, sizeof path, "/proc/self/ns/%s", kind);
    return stat(path, &status) != 0 || status.st_ino == inode;
}

#endif
