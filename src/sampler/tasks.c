/* The threads and mappings that were there before sampling began, from /proc. */
#include <stdlib.h>
#include <sys/mman.h>

#include "object/module.h"
#include "procfs/maps.h"
#include "procfs/tasks.h"
#include "sampler/sampler.h"

enum {
    LONGEST_PATH = 4096,
    MOST_UNPACKED = 16 << 20,
};

unspool_module *us_open_mapped_file(int32_t pid, struct maps_line line, struct bytes build_id)
{
    struct text view = {0};
    unspool_module *module = NULL;
    struct wanted_part any = {.guard = us_new_guard()};
    any.guard.is_live = true;
    any.guard.memory_limit = MOST_UNPACKED;
    for (unsigned i = 0; !module && i < VIEWS_OF_MAPPED_FILE; i++) {
        const char *path = path_of_mapped_file(&view, i, pid, line.start, line.end, line.path);
        struct file_status status;
        if (i != VIEW_OF_PROGRAM || build_id.size ||
            (us_guarded_status(&any.guard, path, &status) && status.inode == line.inode))
            module =
                us_module_new(us_object_open(path, &any, (struct warner){0}, NULL), NULL, NULL);
        /* The process may have called exec since, or the path may have another file. */
        if (module &&
            !bytes_equal(build_id, bytes_surviving(module->binary->build_id, 0, build_id.size))) {
            unspool_module_close(module);
            module = NULL;
        }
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
    unspool_module *module =
        *path.data == '/' ? us_open_mapped_file(pid, line, (struct bytes){0}) : NULL;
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

void us_add_thread_name(const struct counters *counters, int32_t pid, int32_t tid,
                        struct bytes name, uint64_t time, struct text *out)
{
    size_t start = begin_record(out, RECORD_COMM, 0);
    add_pair(out, pid, tid);
    add_padded_string(out, name);
    size_t time_offset = out->size + sizeof(uint64_t);
    us_end_made_up_record(counters, start, out);
    text_patch(out, time_offset, &time, sizeof time);
}

struct snapshot {
    const struct counters *counters;
    struct map mapped_pids;
    struct text contents;
    struct text *out;
};

static void add_task(struct snapshot *snapshot, const struct task *task)
{
    struct bytes line = read_task_file(task->tid, "comm", &snapshot->contents);
    /* A thread that has exited since it was listed may have passed its name on. */
    if (line.size || *task->name)
        us_add_thread_name(snapshot->counters, task->pid, task->tid,
                           line.size ? bytes_slice(line, 0, line.size - 1)
                                     : bytes_of_string(task->name),
                           0, snapshot->out);
    if (us_map_get(&snapshot->mapped_pids, (uint32_t)task->pid))
        return;
    /* A first thread that has exited shows no mappings, though the others do. */
    struct cursor lines = cursor_over(read_task_file(task->tid, "maps", &snapshot->contents));
    if (cursor_left(&lines) && !us_map_put(&snapshot->mapped_pids, (uint32_t)task->pid, snapshot))
        snapshot->out->failed = true;
    while (cursor_left(&lines))
        add_mapping(snapshot->counters, task->pid, cursor_maps_line(&lines), snapshot->out);
}

/* Adds the threads of a process, or with -1 of all. */
static void add_process(struct snapshot *snapshot, int32_t pid)
{
    unspool_error failure;
    DIR *folder = open_task_list(pid, &failure);
    if (!folder) {
        snapshot->out->failed |= failure.status == UNSPOOL_ERROR_NO_MEMORY;
        return;
    }
    for (int32_t id; (id = next_task_id(folder));) {
        if (pid < 0)
            add_process(snapshot, id);
        else
            add_task(snapshot, &(struct task){.pid = pid, .tid = id});
    }
    closedir(folder);
}

void us_add_tasks(const struct counters *counters, struct text *out)
{
    struct snapshot snapshot = {.counters = counters, .out = out};
    for (size_t i = 0; i < counters->tasks.count; i++)
        add_task(&snapshot, &counters->tasks.items[i]);
    if (!follows_tasks(counters)) {
        /* The kernel gives pid 0 to every task outside our pid namespace, as to the idle task. */
        if (!is_in_first_namespace("pid", FIRST_PID_NAMESPACE))
            us_add_thread_name(counters, 0, 0, bytes_of_string("[outside]"), 0, out);
        add_process(&snapshot, -1);
    }
    out->failed |= snapshot.contents.failed;
    us_text_free(&snapshot.contents);
    us_map_free(&snapshot.mapped_pids);
}
