/* The threads and mappings that were there before sampling began, from /proc. */
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "object/module.h"
#include "procfs/maps.h"
#include "procfs/tasks.h"
#include "sampler/sampler.h"

enum {
    LONGEST_PATH = 4096,
};

bool us_add_process(struct counters *counters, int32_t id, unspool_error *error)
{
    /* A thread's id stands for its process. */
    struct text status = {0};
    read_task_file(id, "status", &status);
    const char *field = strstr(us_text_string(&status), "\nTgid:");
    int32_t pid = field ? (int32_t)strtol(field + strlen("\nTgid:"), NULL, 10) : id;
    bool has_memory = !status.failed;
    us_text_free(&status);
    if (!has_memory)
        return us_fail_memory(error);
    for (size_t i = 0; i < counters->tasks.count; i++) {
        if (counters->tasks.items[i].pid == pid)
            return true;
    }
    return us_list_tasks(counters, pid, error);
}

bool us_list_tasks(struct counters *counters, int32_t pid, unspool_error *error)
{
    DIR *folder = open_task_list(pid, error);
    if (!folder)
        return false;
    unspool_error failure;
    bool has_memory = true;
    for (const struct dirent *entry; has_memory && (entry = readdir(folder));) {
        int32_t number = (int32_t)strtol(entry->d_name, NULL, 10);
        if (number > 0 && pid < 0)
            has_memory = us_list_tasks(counters, number, &failure) ||
                         failure.status != UNSPOOL_ERROR_NO_MEMORY;
        else if (number > 0)
            has_memory = vec_push(&counters->tasks, (struct task){pid, number});
    }
    closedir(folder);
    return has_memory || us_fail_memory(error);
}

static unspool_module *open_mapped_file(int32_t pid, struct maps_line line)
{
    struct text view = {0};
    unspool_module *module = NULL;
    for (unsigned i = 0; !module && i < VIEWS_OF_MAPPED_FILE; i++) {
        const char *path = path_of_mapped_file(&view, i, pid, line.start, line.end, line.path);
        struct stat status;
        if (i != VIEW_OF_PROGRAM || (stat(path, &status) == 0 && status.st_ino == line.inode))
            module = unspool_module_open(path, NULL, NULL);
    }
    us_text_free(&view);
    return module;
}

static void add_mapping(const struct counters *counters, int32_t pid, struct maps_line line,
                        struct text *out)
{
    if (!line.is_executable || line.path.size > LONGEST_PATH)
        return;
    struct bytes path = line.path.size ? line.path : bytes_of_string("//anon");
    unspool_module *module = *path.data == '/' ? open_mapped_file(pid, line) : NULL;
    struct bytes id = module ? module->binary->build_id : (struct bytes){0};
    id.size = MIN(id.size, BUILD_ID_FIELD_SIZE);

    size_t record =
        begin_record(out, RECORD_MMAP2, MISC_MODE_USER | (id.size ? MISC_MMAP_BUILD_ID : 0));
    add_pair(out, pid, pid);
    text_add(out, (uint64_t[]){line.start, line.end - line.start, line.file_offset},
             3 * sizeof(uint64_t));
    text_add_u32(out, (uint32_t)id.size);
    const uint32_t inode[] = {0, (uint32_t)line.inode, (uint32_t)(line.inode >> 32)};
    struct bytes identity = id.size ? id : (struct bytes){(const uint8_t *)inode, sizeof inode};
    text_add(out, identity.data, identity.size);
    text_add_zeros(out, BUILD_ID_FIELD_SIZE - identity.size);
    add_pair(out, PROT_READ | PROT_EXEC, MAP_PRIVATE);
    add_padded_string(out, path);
    us_end_made_up_record(counters, record, out);
    unspool_module_close(module);
}

void us_add_tasks(const struct counters *counters, const struct task *tasks, size_t count,
                  struct text *out)
{
    struct text contents = {0};
    int32_t mapped_pid = 0;
    for (const struct task *task = tasks; task != tasks + count; task++) {
        struct cursor name = cursor_over(read_task_file(task->tid, "comm", &contents));
        size_t start = begin_record(out, RECORD_COMM, 0);
        add_pair(out, task->pid, task->tid);
        add_padded_string(out, cursor_bytes(&name, MAX(cursor_left(&name), 1) - 1));
        us_end_made_up_record(counters, start, out);

        /* A first thread that has exited shows no mappings, though the others do. */
        struct cursor lines = task->pid == mapped_pid
                                  ? (struct cursor){0}
                                  : cursor_over(read_task_file(task->tid, "maps", &contents));
        mapped_pid = cursor_left(&lines) ? task->pid : mapped_pid;
        while (cursor_left(&lines))
            add_mapping(counters, task->pid, cursor_maps_line(&lines), out);
    }
    out->failed |= contents.failed;
    us_text_free(&contents);
}
