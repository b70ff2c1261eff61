#include "profile/processes.h"

#include <stdlib.h>
#include <unspool/code.h>

#include "base/posix/clock.h"
#include "base/text.h"
#include "unwind/space.h"

enum {
    LONGEST_THREAD_NAME = 255,
};

static struct thread *find_thread(const struct processes *processes, int32_t tid)
{
    return us_map_get(&processes->threads_by_tid, (uint32_t)tid);
}

static void free_process(struct process *process)
{
    if (process) {
        unspool_space_free(process->space);
        us_release_runtimes(process->runtimes);
    }
    free(process);
}

/* The new process replaces any older one with its pid, and has the mappings of `parent`, if any. */
static struct process *new_process(struct processes *processes, int32_t pid,
                                   const struct process *parent)
{
    struct process *process = calloc(1, sizeof *process);
    if (!process)
        return NULL;
    process->pid = pid;
    process->program = parent ? parent->program : NULL;
    if (parent)
        process->jit = inherited_jit(&parent->jit);
    process->space = parent ? unspool_space_copy(parent->space, NULL) : unspool_space_new(NULL);
    if (process->space && (!parent || us_inherit_runtimes(&process->runtimes, parent->runtimes)) &&
        us_map_put(&processes->by_pid, (uint32_t)pid, process))
        return process;
    free_process(process);
    return NULL;
}

static void leave_process(struct processes *processes, struct process *process)
{
    if (!process || --process->thread_count)
        return;
    if (us_map_get(&processes->by_pid, (uint32_t)process->pid) == process)
        us_map_remove(&processes->by_pid, (uint32_t)process->pid);
    free_process(process);
}

static void free_thread(struct processes *processes, struct thread *thread)
{
    if (thread)
        leave_process(processes, thread->process);
    free(thread);
}

/* The new thread replaces any older one with its tid. */
static struct thread *new_thread(struct processes *processes, int32_t tid, struct process *process,
                                 const struct dict_entry *name)
{
    if (!process)
        return NULL;
    process->thread_count++;
    struct thread *thread = malloc(sizeof *thread), *older = find_thread(processes, tid);
    if (!thread || !us_map_put(&processes->threads_by_tid, (uint32_t)tid, thread)) {
        leave_process(processes, process);
        free(thread);
        return NULL;
    }
    *thread = (struct thread){name, process, 0};
    free_thread(processes, older);
    return thread;
}

static struct process *process_of(struct processes *processes, int32_t pid)
{
    struct process *process = us_map_get(&processes->by_pid, (uint32_t)pid);
    return process ? process : new_process(processes, pid, NULL);
}

static const struct dict_entry *intern_name(struct processes *processes, struct bytes name)
{
    char printable[LONGEST_THREAD_NAME];
    size_t size = MIN(name.size, sizeof printable);
    if (size)
        memcpy(printable, name.data, size);
    us_make_printable(printable, size);
    return us_dict_intern(&processes->thread_names, (struct bytes){(uint8_t *)printable, size});
}

struct thread *us_processes_thread(struct processes *processes, int32_t pid, int32_t tid)
{
    struct thread *thread = find_thread(processes, tid);
    /* The kernel gives -1 for any task that it has released, so that tid is no one process's. */
    if (LIKELY(thread && (thread->process->pid == pid || (pid == -1 && tid != -1))))
        return thread;
    const struct dict_entry *name = tid ? NULL : intern_name(processes, bytes_of_string("swapper"));
    return new_thread(processes, tid, process_of(processes, pid), name);
}

/* Returns false if memory ran out. */
static bool keep_name(struct dict *used, const struct dict_entry *name)
{
    return !name || us_dict_intern(used, dict_key(name));
}

bool us_forget_unused_thread_names(struct processes *processes)
{
    const struct map *threads = &processes->threads_by_tid;
    struct dict used = {0};
    for (size_t i = 0; i < threads->capacity; i++) {
        const struct thread *thread = threads->slots[i].value;
        if (thread &&
            !(keep_name(&used, thread->name) && keep_name(&used, thread->process->cgroup.labels))) {
            us_dict_free(&used);
            return false;
        }
    }
    for (size_t i = 0; i < threads->capacity; i++) {
        struct thread *thread = threads->slots[i].value;
        if (thread && thread->name)
            thread->name = us_dict_find(&used, dict_key(thread->name));
        struct process_cgroup *cgroup = thread ? &thread->process->cgroup : NULL;
        if (cgroup && cgroup->labels)
            cgroup->labels = us_dict_find(&used, dict_key(cgroup->labels));
    }
    us_dict_free(&processes->thread_names);
    processes->thread_names = used;
    return true;
}

bool us_processes_rename(struct processes *processes, struct thread_id id, struct bytes name,
                         bool is_exec, uint64_t time)
{
    struct thread *thread = us_processes_thread(processes, id.pid, id.tid);
    if (!thread || !(thread->name = intern_name(processes, name)))
        return false;
    thread->exit_number = 0; /* A thread that calls exec takes the tid of its exited leader. */
    if (!is_exec)
        return true;
    struct process *process = thread->process;
    process->has_exited = false;
    process->exec_stage = EXEC_MAPPING;
    process->snapshot = NULL;
    process->program = NULL;
    process->jit = (struct process_jit){0};
    us_release_runtimes(process->runtimes);
    process->runtimes = NULL;
    process->cgroup.since = process->cgroup.next_reading = time;
    if (processes->reads_cgroups && !vec_push(&processes->new_programs, process->pid))
        return false;
    return unspool_space_unmap(process->space, 0, UINT64_MAX, NULL) &&
           unspool_space_remove_code(process->space, 0, UINT64_MAX, NULL);
}

bool us_read_new_cgroups(struct processes *processes)
{
    bool has_memory = true;
    while (has_memory && processes->new_programs.count) {
        int32_t pid = processes->new_programs.items[--processes->new_programs.count];
        struct process *process = us_map_get(&processes->by_pid, (uint32_t)pid);
        if (process && !process->has_exited)
            has_memory = us_refresh_cgroup(&process->cgroup, pid, process->cgroup.since,
                                           &processes->thread_names);
    }
    return has_memory;
}

bool us_process_catch_up(struct processes *processes, struct process *process, uint64_t time,
                         uint64_t pc)
{
    if (LIKELY(!process->jit.code_address))
        return true;
    if (process->runtimes && !process->jit.needs_no_logs) {
        us_seek_runtime_memory(process->runtimes, process->pid, time);
        process->jit.needs_no_logs = us_runtimes_name_code(process->runtimes);
    }
    uint64_t stamp = process->space->stamp;
    bool is_done = us_replay_jit_logs(&processes->jit_logs, &process->jit, process->pid, time, pc,
                                      process->space);
    if (process->space->stamp != stamp)
        process->snapshot = NULL;
    return is_done;
}

bool us_processes_fork(struct processes *processes, struct thread_id child, struct thread_id parent,
                       uint64_t time)
{
    const struct thread *creator = find_thread(processes, parent.tid);
    struct process *forker = us_map_get(&processes->by_pid, (uint32_t)parent.pid);
    if (forker && child.pid != parent.pid && !us_process_catch_up(processes, forker, time, 0))
        return false;
    bool passes_cgroup_on = processes->reads_cgroups && forker && child.pid != parent.pid;
    if (passes_cgroup_on &&
        !us_refresh_cgroup(&forker->cgroup, parent.pid, time, &processes->thread_names))
        return false;
    struct process *process = child.pid == parent.pid ? process_of(processes, child.pid)
                                                      : new_process(processes, child.pid, forker);
    if (process && forker && child.pid != parent.pid) {
        bool is_settled = !forker->elder_pid || time - forker->forked_at > SECOND;
        process->elder_pid = is_settled ? parent.pid : forker->elder_pid;
        process->forked_at = time;
    }
    if (process && passes_cgroup_on)
        process->cgroup = us_inherited_cgroup(&forker->cgroup, time);
    /* A creator may have exited before the recorder could list it, while its child was listed. */
    const struct thread *listed =
        child.pid == parent.pid ? find_thread(processes, child.tid) : NULL;
    if ((!creator || !creator->name) && listed && listed->process == process &&
        !listed->exit_number)
        creator = listed;
    return new_thread(processes, child.tid, process, creator ? creator->name : NULL) != NULL;
}

void us_processes_exit(struct processes *processes, int32_t tid)
{
    struct thread *thread = find_thread(processes, tid);
    if (!thread)
        return;
    thread->exit_number = ++processes->exit_count;
    thread->process->has_exited |= thread->process->pid == tid;
    int32_t *slot = &processes->exited_tids[processes->exit_count % EXITED_THREADS_KEPT];
    const struct thread *oldest = find_thread(processes, *slot);
    if (oldest && oldest->exit_number && !processes->keeps_exited &&
        oldest->exit_number + EXITED_THREADS_KEPT == processes->exit_count)
        free_thread(processes, us_map_remove(&processes->threads_by_tid, (uint32_t)*slot));
    *slot = tid;
}

void us_processes_free(struct processes *processes)
{
    for (size_t i = 0; i < processes->threads_by_tid.capacity; i++)
        free_thread(processes, processes->threads_by_tid.slots[i].value);
    us_map_free(&processes->threads_by_tid);
    us_map_free(&processes->by_pid);
    free(processes->new_programs.items);
    us_dict_free(&processes->thread_names);
    unspool_space_free(processes->kernel.space);
    us_dict_free(&processes->runtime_host.warnings);
    us_jit_logs_free(&processes->jit_logs);
}
