#include "threads/linux/tracer.h"

#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "base/map.h"
#include "base/vec.h"
#include "base/words.h"
#include "procfs/tasks.h"

enum {
    MOST_LISTINGS = 64,
    /* In microseconds. */
    SPINNING_TIME = 200,
    NAP = 50,
    PATIENCE_IN_KERNEL = 50000,
    PATIENCE = 2000000,
};

struct tracer {
    int32_t pid, own_tid;
    while_stopped_fn *work;
    void *context;
    unspool_error *error;
    bool is_done;
    VEC(struct tracee) tracees;
    struct map seen;
    struct text scratch;
};

static struct bytes status_field(struct tracer *tracer, int32_t tid, const char *name)
{
    struct cursor lines = cursor_over(read_task_file(tid, "status", &tracer->scratch));
    while (cursor_left(&lines)) {
        struct cursor line = cursor_over(cursor_until(&lines, '\n'));
        if (bytes_equal(cursor_word(&line), bytes_of_string(name)))
            return cursor_word(&line);
    }
    return (struct bytes){0};
}

/* As ps shows it, with 'Z' for any thread that has ended. */
static char state_of(struct tracer *tracer, int32_t tid)
{
    struct bytes state = status_field(tracer, tid, "State:");
    return (char)(state.size && *state.data != 'X' ? *state.data : 'Z');
}

static bool refuse(struct tracer *tracer, int32_t tid, int cause)
{
    struct bytes other = status_field(tracer, tid, "TracerPid:");
    if (other.size && *other.data != '0')
        return us_fail(tracer->error, UNSPOOL_ERROR_IO,
                       "process %" PRId32 ": process %.*s is already tracing it", tracer->pid,
                       (int)other.size, (const char *)other.data);
    return us_fail(tracer->error, UNSPOOL_ERROR_IO, "process %" PRId32 ": cannot trace it: %s%s",
                   tracer->pid, strerror(cause),
                   cause == EPERM ? "; that takes CAP_SYS_PTRACE, or the same user and "
                                    "kernel.yama.ptrace_scope=0"
                                  : "");
}

static bool seize(struct tracer *tracer, int32_t tid)
{
    if (us_map_get(&tracer->seen, (uint64_t)tid))
        return true;
    if (!us_map_put(&tracer->seen, (uint64_t)tid, tracer) || !vec_reserve(&tracer->tracees, 1))
        return us_fail_memory(tracer->error);
    if (ptrace(PTRACE_SEIZE, tid, NULL, NULL) == 0) {
        tracer->tracees.items[tracer->tracees.count++] = (struct tracee){.tid = tid};
        return true;
    }
    int cause = errno;
    return cause == ESRCH || state_of(tracer, tid) == 'Z' || refuse(tracer, tid, cause);
}

/* Seizing stops nothing yet. */
static bool seize_new_threads(struct tracer *tracer)
{
    DIR *folder = open_task_list(tracer->pid, tracer->error);
    if (!folder)
        return false;
    bool is_seized = true;
    for (const struct dirent *entry; is_seized && (entry = readdir(folder));) {
        int32_t tid = (int32_t)strtol(entry->d_name, NULL, 10);
        is_seized = tid <= 0 || seize(tracer, tid);
    }
    closedir(folder);
    return is_seized;
}

/* WNOWAIT leaves a signal with its thread, which then takes it even if we are killed. */
static void look_at(struct tracee *tracee)
{
    siginfo_t info = {0};
    if (waitid(P_PID, (id_t)tracee->tid, &info, WEXITED | WSTOPPED | WNOHANG | WNOWAIT | __WALL)) {
        tracee->state = TRACEE_GONE;
    } else if (info.si_pid) {
        bool is_stopped = info.si_code == CLD_TRAPPED || info.si_code == CLD_STOPPED;
        tracee->state = is_stopped ? TRACEE_STOPPED : TRACEE_GONE;
        tracee->signal =
            info.si_code == CLD_TRAPPED && info.si_status >> 8 == 0 ? info.si_status : 0;
    }
}

static int64_t microseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

static void nap(void)
{
    nanosleep(&(struct timespec){.tv_nsec = NAP * 1000}, NULL);
}

/* A wait that blocked could hold the other threads for ever. */
static void await_stop(struct tracer *tracer, struct tracee *tracee, int64_t start)
{
    for (look_at(tracee); tracee->state == TRACEE_STOPPING; look_at(tracee)) {
        int64_t waited = microseconds() - start;
        int state = waited > PATIENCE_IN_KERNEL ? state_of(tracer, tracee->tid) : 'R';
        if (state == 'Z' || state == 'D' || waited > PATIENCE) {
            tracee->state = state == 'Z' ? TRACEE_GONE : TRACEE_STUCK;
            return;
        }
        if (waited < SPINNING_TIME)
            sched_yield();
        else
            nap();
    }
}

/* Threads that still ran may have started others, so the list is read until it has no new one. */
static bool stop_all(struct tracer *tracer)
{
    for (size_t listing = 0, done = 0; listing < MOST_LISTINGS; listing++) {
        if (!seize_new_threads(tracer))
            return false;
        if (tracer->scratch.failed)
            return us_fail_memory(tracer->error);
        if (done == tracer->tracees.count)
            break;
        for (size_t i = done; i < tracer->tracees.count; i++)
            ptrace(PTRACE_INTERRUPT, tracer->tracees.items[i].tid, NULL, NULL);
        for (int64_t start = microseconds(); done < tracer->tracees.count; done++)
            await_stop(tracer, &tracer->tracees.items[done], start);
    }
    return true;
}

static void *trace(void *context)
{
    struct tracer *tracer = context;
    tracer->own_tid = (int32_t)syscall(SYS_gettid);
    tracer->is_done = stop_all(tracer) && tracer->work(tracer->context, tracer->tracees.items,
                                                       tracer->tracees.count, tracer->error);
    for (size_t i = 0; i < tracer->tracees.count; i++) {
        const struct tracee *tracee = &tracer->tracees.items[i];
        if (tracee->state == TRACEE_STOPPED)
            ptrace(PTRACE_DETACH, tracee->tid, NULL, (long)tracee->signal);
    }
    return NULL;
}

/* Only the end of its tracer frees a thread that never stopped, so ours is a thread of its own. */
bool us_while_stopped(int32_t pid, while_stopped_fn *work, void *context, unspool_error *error)
{
    struct tracer tracer = {.pid = pid, .work = work, .context = context, .error = error};
    pthread_t thread;
    if (pid == getpid())
        return us_fail(error, UNSPOOL_ERROR_ARGUMENT, "a process cannot stop itself");
    if (pthread_create(&thread, NULL, trace, &tracer) != 0)
        return us_fail(error, UNSPOOL_ERROR_NO_MEMORY,
                       "cannot start a thread: out of memory or tasks");
    pthread_join(thread, NULL);
    /* A join returns a little before the kernel has let go of the tracees. */
    for (int64_t start = microseconds(); syscall(SYS_tgkill, getpid(), tracer.own_tid, 0) == 0 &&
                                         microseconds() - start < PATIENCE_IN_KERNEL;)
        nap();
    free(tracer.tracees.items);
    us_map_free(&tracer.seen);
    us_text_free(&tracer.scratch);
    return tracer.is_done;
}
