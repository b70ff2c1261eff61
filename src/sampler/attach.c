/*
 * Attaching to running processes. A new thread or process inherits the counters that its creator
 * had when clone() began, so those born while we attach may have none. We therefore list and attach
 * until no attached thread can still be in an earlier clone() and the listings show nothing new.
 */
#include "procfs/tasks.h"
#include "sampler/sampler.h"

enum {
    /* A busy program always has new threads, but after a few rounds they all inherit counters. */
    MOST_ATTACHING_ROUNDS = 8,
    MOST_LISTINGS = 64,
    QUIET_LISTINGS = 2, /* A listing can skip threads when one exits meanwhile. */
    /* The processor time that clone() may take, in nanoseconds. fork() also copies page tables. */
    CLONE_TIME = 250000,
    CLONE_TIME_PER_PAGE = 20,
    LONGEST_CLONE_TIME = 20 * MILLISECOND,
    LONGEST_WAIT = 500 * MILLISECOND,
    PAUSE = 100000,
};

/* A thread that was running when it got the counters from `first` up to `end`. */
struct running_thread {
    int32_t pid, tid;
    size_t first, end;
    uint64_t clone_time;
};

struct process_entry {
    int32_t pid, parent;
};

struct attachment {
    struct counters *counters;
    const unspool_sampler_options *options;
    VEC(int32_t) pids; /* The processes to attach to, with the named ones first. */
    size_t named_count;
    struct map members; /* The same, by pid. */
    struct map listed;  /* By tid. */
    VEC(struct running_thread) running;
    VEC(struct process_entry) newcomers;
    bool has_scanned;  /* The processes that were there before us are known. */
    bool is_connected; /* From then on threads are only listed, for their names and mappings. */
    bool has_missed_name, has_living_thread;
    size_t forbidden_count;
    int32_t last_forbidden_pid;
    unspool_error refusal; /* Why that process is forbidden. */
    struct text contents;
};

/* ---- Which processes ---- */

static bool is_member(const struct attachment *attachment, int32_t pid)
{
    return us_map_get(&attachment->members, (uint32_t)pid) != NULL;
}

static bool add_member(struct attachment *attachment, int32_t pid)
{
    return is_member(attachment, pid) ||
           (vec_push(&attachment->pids, pid) &&
            us_map_put(&attachment->members, (uint32_t)pid, attachment));
}

/* A thread's id stands for its process. */
static bool add_named_processes(struct attachment *attachment, unspool_error *error)
{
    const unspool_sampler_options *options = attachment->options;
    for (size_t i = 0; i < options->pid_count; i++) {
        int32_t id = MAX(options->pids[i], 0);
        struct cursor field =
            find_status_field(read_task_file(id, "status", &attachment->contents), "Tgid:");
        int32_t pid = (int32_t)cursor_decimal(&field);
        if (attachment->contents.failed || (pid && !add_member(attachment, pid)))
            return us_fail_memory(error);
        if (!pid)
            return us_fail(error, UNSPOOL_ERROR_NO_FILE, "there is no %s %" PRId32,
                           attachment->counters->scope == SCOPE_THREADS ? "thread" : "process", id);
    }
    attachment->named_count = attachment->pids.count;
    return true;
}

/* A child can have a lower pid than its parent, so this repeats until it finds no more. */
static bool adopt_newcomers(struct attachment *attachment)
{
    const struct process_entry *newcomers = attachment->newcomers.items;
    for (size_t old_count = 0; old_count != attachment->pids.count;) {
        old_count = attachment->pids.count;
        for (size_t i = 0; i < attachment->newcomers.count; i++) {
            if (is_member(attachment, newcomers[i].parent) &&
                !add_member(attachment, newcomers[i].pid))
                return false;
        }
    }
    for (size_t i = 0; i < attachment->newcomers.count; i++) {
        if (!is_member(attachment, newcomers[i].pid) &&
            !us_map_put(&attachment->counters->older_processes, (uint32_t)newcomers[i].pid,
                        attachment->counters))
            return false;
    }
    attachment->newcomers.count = 0;
    return true;
}

/* Only some kernels list a process's children, so this looks at the parents of all. */
static bool scan_processes(struct attachment *attachment, unspool_error *error)
{
    const unspool_sampler_options *options = attachment->options;
    DIR *folder = open_task_list(-1, error);
    if (!folder)
        return false;
    bool takes_children = attachment->has_scanned || (options->flags & UNSPOOL_SAMPLER_CHILDREN);
    bool has_memory = true;
    for (int32_t own_pid = getpid(), pid; has_memory && (pid = next_task_id(folder));) {
        if (pid == own_pid || is_member(attachment, pid) ||
            us_map_get(&attachment->counters->older_processes, (uint32_t)pid))
            continue;
        uint32_t owner;
        if (options->uid && read_process_owner(pid, &owner) && owner == *options->uid) {
            has_memory = add_member(attachment, pid);
            continue;
        }
        int32_t parent =
            takes_children ? read_task_stat(pid, pid, &attachment->contents).parent : 0;
        has_memory = vec_push(&attachment->newcomers, (struct process_entry){pid, parent});
    }
    closedir(folder);
    attachment->has_scanned = true;
    return (has_memory && adopt_newcomers(attachment)) || us_fail_memory(error);
}

/* ---- Their threads ---- */

static bool is_chosen(const struct attachment *attachment, int32_t tid)
{
    if (attachment->counters->scope != SCOPE_THREADS)
        return true;
    for (size_t i = 0; i < attachment->options->pid_count; i++) {
        if (attachment->options->pids[i] == tid)
            return true;
    }
    return false;
}

/* clone() never sleeps in a way that a signal could interrupt. */
static bool may_be_cloning(char state)
{
    return state == 'R' || state == 'D';
}

static bool add_thread(struct attachment *attachment, size_t process, int32_t tid,
                       unspool_error *error)
{
    struct counters *counters = attachment->counters;
    struct task task = {attachment->pids.items[process], tid, is_chosen(attachment, tid), ""};
    if (!us_map_put(&attachment->listed, (uint32_t)tid, attachment))
        return us_fail_memory(error);
    size_t first = counters->opened.count;
    unspool_error failure;
    enum opening result =
        attachment->is_connected ? OPENING_DONE : us_open_for_task(counters, &task, &failure);
    if (result == OPENING_FAILED ||
        (result == OPENING_FORBIDDEN && process < attachment->named_count))
        return us_fail(error, failure.status, "%s", failure.message);
    if (result == OPENING_FORBIDDEN) {
        attachment->forbidden_count += task.pid != attachment->last_forbidden_pid;
        attachment->last_forbidden_pid = task.pid;
        attachment->refusal = failure;
        return true;
    }
    struct task_stat stat = read_task_stat(task.pid, tid, &attachment->contents);
    if (stat.name.size)
        memcpy(task.name, stat.name.data, MIN(stat.name.size, sizeof task.name - 1));
    attachment->has_missed_name |= !stat.state;
    attachment->has_living_thread |= stat.state && stat.state != 'Z';
    struct running_thread running = {
        task.pid, tid, first, counters->opened.count,
        MIN(CLONE_TIME + stat.resident_pages * CLONE_TIME_PER_PAGE, LONGEST_CLONE_TIME)};
    bool is_running = running.end > first && may_be_cloning(stat.state) && !stat.is_kernel_thread;
    return (vec_push(&counters->tasks, task) &&
            (!is_running || vec_push(&attachment->running, running))) ||
           us_fail_memory(error);
}

/* All the threads are listed first, so that none can have inherited a counter from this round. */
static bool add_new_threads(struct attachment *attachment, size_t process, unspool_error *error)
{
    unspool_error failure;
    DIR *folder = open_task_list(attachment->pids.items[process], &failure);
    if (!folder)
        return failure.status == UNSPOOL_ERROR_NO_FILE ||
               us_fail(error, failure.status, "%s", failure.message);
    VEC(int32_t) tids = {0};
    bool is_done = true;
    for (int32_t tid; is_done && (tid = next_task_id(folder));) {
        if (!us_map_get(&attachment->listed, (uint32_t)tid))
            is_done = vec_push(&tids, tid) || us_fail_memory(error);
    }
    closedir(folder);
    for (size_t i = 0; is_done && i < tids.count; i++)
        is_done = add_thread(attachment, process, tids.items[i], error);
    free(tids.items);
    return is_done;
}

static bool take_listing(struct attachment *attachment, unspool_error *error)
{
    const struct counters *counters = attachment->counters;
    bool needs_scan = counters->is_from_exec ? attachment->options->flags & UNSPOOL_SAMPLER_CHILDREN
                                             : counters->scope == SCOPE_PROCESSES;
    if (needs_scan && !scan_processes(attachment, error))
        return false;
    for (size_t i = 0; i < attachment->pids.count; i++) {
        if (!add_new_threads(attachment, i, error))
            return false;
    }
    return !attachment->contents.failed || us_fail_memory(error);
}

/* ---- Until nothing is new ---- */

static bool has_left_clone(struct attachment *attachment, const struct running_thread *thread)
{
    struct totals totals = us_read_totals(attachment->counters, thread->first, thread->end);
    return MAX(totals.running_time, totals.tracked_time) >= thread->clone_time ||
           !may_be_cloning(read_task_stat(thread->pid, thread->tid, &attachment->contents).state);
}

static void await_clones(struct attachment *attachment, uint64_t deadline)
{
    for (size_t i = 0; i < attachment->running.count && monotonic_time() < deadline;) {
        if (has_left_clone(attachment, &attachment->running.items[i]))
            i++;
        else
            nanosleep(&(struct timespec){0, PAUSE}, NULL);
    }
    attachment->running.count = 0;
}

static bool attach_to_latecomers(struct attachment *attachment, unspool_error *error)
{
    struct counters *counters = attachment->counters;
    uint64_t deadline = monotonic_time() + LONGEST_WAIT;
    unsigned rounds = 1, quiet_listings = 0;
    for (unsigned i = 0;
         i < MOST_LISTINGS && rounds < MOST_ATTACHING_ROUNDS && quiet_listings < QUIET_LISTINGS;
         i++) {
        await_clones(attachment, deadline);
        size_t old_listed = attachment->listed.count, old_opened = counters->opened.count;
        if (!take_listing(attachment, error))
            return false;
        quiet_listings = attachment->listed.count == old_listed ? quiet_listings + 1 : 0;
        rounds += counters->opened.count > old_opened;
    }
    counters->may_have_duplicates = rounds > 1;
    return true;
}

/* Those born since the last listing have counters, but no record of their birth was kept. */
static bool list_after_connecting(struct attachment *attachment, unspool_error *error)
{
    attachment->is_connected = true;
    for (unsigned i = 0, whole_listings = 0; i < MOST_LISTINGS && whole_listings < QUIET_LISTINGS;
         i++) {
        attachment->has_missed_name = false;
        if (!take_listing(attachment, error))
            return false;
        whole_listings += !attachment->has_missed_name;
    }
    return true;
}

static bool check_something_is_attached(struct attachment *attachment, unspool_error *error)
{
    const unspool_sampler_options *options = attachment->options;
    const struct counters *counters = attachment->counters;
    /* The events are opened in order, so the last is the one that an exit can leave out. */
    bool has_counters = counters->descriptors.count &&
                        (counters->is_tracking_only ||
                         counters->events.items[counters->events.count - 1].ids.count);
    if (counters->tracks_processors ? attachment->has_living_thread : has_counters) {
        if (attachment->forbidden_count)
            us_warn(&(struct warner){options->warn, options->warn_context},
                    "%zu of the processes cannot be sampled; %s", attachment->forbidden_count,
                    attachment->refusal.message);
        return true;
    }
    if (attachment->forbidden_count)
        return us_fail(error, attachment->refusal.status, "%s", attachment->refusal.message);
    if (options->uid)
        return us_fail(error, UNSPOOL_ERROR_NO_FILE, "user %" PRIu32 " has no running process",
                       *options->uid);
    int32_t id = options->pids[0];
    return us_fail(error, UNSPOOL_ERROR_NO_FILE, "%s %" PRId32 " has exited%s",
                   counters->scope == SCOPE_THREADS ? "thread" : "process", id,
                   read_task_stat(id, id, &attachment->contents).state == 'Z' ? ": it is a zombie"
                                                                              : "");
}

/* A process that waits to call exec needs nothing from /proc, if it has only one thread. */
static bool attach_without_proc(struct counters *counters, const unspool_sampler_options *options,
                                unspool_error *error)
{
    for (size_t i = 0; i < options->pid_count; i++) {
        struct task task = {options->pids[i], options->pids[i], true, ""};
        enum opening result =
            task.pid > 0 ? us_open_for_task(counters, &task, error) : OPENING_TOO_LATE;
        if (result == OPENING_TOO_LATE)
            return us_fail(error, UNSPOOL_ERROR_NO_FILE, "there is no process %" PRId32, task.pid);
        if (result != OPENING_DONE)
            return false;
        if (!vec_push(&counters->tasks, task))
            return us_fail_memory(error);
    }
    return us_connect_rings(counters, error);
}

bool us_attach(struct counters *counters, const unspool_sampler_options *options,
               unspool_error *error)
{
    if (counters->has_foreign_proc)
        return attach_without_proc(counters, options, error);
    struct attachment attachment = {.counters = counters, .options = options};
    bool is_done = add_named_processes(&attachment, error) && take_listing(&attachment, error) &&
                   (counters->is_from_exec || attach_to_latecomers(&attachment, error)) &&
                   check_something_is_attached(&attachment, error) &&
                   us_connect_rings(counters, error) &&
                   (counters->is_from_exec || list_after_connecting(&attachment, error));
    free(attachment.pids.items);
    free(attachment.running.items);
    free(attachment.newcomers.items);
    us_map_free(&attachment.members);
    us_map_free(&attachment.listed);
    us_text_free(&attachment.contents);
    return is_done;
}
