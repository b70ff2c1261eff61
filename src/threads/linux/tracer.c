#include "threads/linux/tracer.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "base/map.h"
#include "base/posix/clock.h"
#include "base/vec.h"
#include "base/words.h"
#include "procfs/tasks.h"

enum {
    MOST_LISTINGS = 64,
    MOST_ATTEMPTS = 200, /* Each one that fails has met an exec. */
    /* In microseconds. */
    SPINNING_TIME = 200,
    NAP = 50,
    REAPING_INTERVAL = 5000,
    PATIENCE_IN_KERNEL = 50000,
    PATIENCE = 2000000,
};

struct tracer {
    int32_t pid, own_tid;
    while_stopped_fn *work;
    void *context;
    unspool_error *error;
    bool is_done, has_met_exec;
    sem_t stopping_ended;
    VEC(struct tracee) tracees;
    struct map seen;
    struct text scratch;
};

static struct bytes field_in(struct bytes status, const char *name)
{
    struct cursor line = find_status_field(status, name);
    return cursor_left(&line) ? cursor_word(&line) : (struct bytes){0};
}

static struct bytes status_field(struct tracer *tracer, int32_t tid, const char *name)
{
    return field_in(read_task_file(tid, "status", &tracer->scratch), name);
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

/* Opening a thread's memory takes the same permission as tracing it. */
static bool may_trace(int32_t tid)
{
    char path[32];
    (void)snprintf(path, sizeof path, "/proc/%" PRId32 "/mem", tid);
    int memory = open(path, O_RDONLY | O_CLOEXEC);
    if (memory < 0)
        return errno != EACCES && errno != EPERM;
    close(memory);
    return true;
}

static bool seize(struct tracer *tracer, int32_t tid)
{
    if (us_map_get(&tracer->seen, (uint64_t)tid))
        return true;
    if (!us_map_put(&tracer->seen, (uint64_t)tid, tracer) || !vec_reserve(&tracer->tracees, 1))
        return us_fail_memory(tracer->error);
    /*
     * When another thread execs, it takes over the first thread's id. A call that began before
     * then finds the old first thread dead, and fails with EPERM.
     */
    for (int attempt = 1; ptrace(PTRACE_SEIZE, tid, NULL, NULL) != 0; attempt++) {
        int cause = errno;
        if (cause == ESRCH || state_of(tracer, tid) == 'Z')
            return true;
        if (cause != EPERM || attempt == MOST_ATTEMPTS || !may_trace(tid))
            return refuse(tracer, tid, cause);
    }
    tracer->tracees.items[tracer->tracees.count++] = (struct tracee){.tid = tid};
    return true;
}

/* PTRACE_SEIZE only attaches, so the threads run on. */
static bool seize_new_threads(struct tracer *tracer)
{
    DIR *folder = open_task_list(tracer->pid, tracer->error);
    if (!folder)
        return false;
    bool is_seized = true;
    for (int32_t tid; is_seized && (tid = next_task_id(folder));)
        is_seized = seize(tracer, tid);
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

/*
 * An exec kills the other threads, and waits until their tracer has reaped them. The first thread
 * is left for its parent. Returns whether any was reaped. Any of our threads may call this.
 */
static bool reap_dead_threads(int32_t pid)
{
    DIR *folder = open_task_list(pid, NULL);
    bool has_reaped = false;
    for (int32_t tid; folder && (tid = next_task_id(folder));) {
        siginfo_t info = {0};
        const int options = WEXITED | WNOHANG | __WALL;
        if (tid != pid && waitid(P_PID, (id_t)tid, &info, options | WNOWAIT) == 0 && info.si_pid &&
            info.si_code != CLD_TRAPPED && info.si_code != CLD_STOPPED)
            has_reaped |= waitid(P_PID, (id_t)tid, &info, options) == 0;
    }
    if (folder)
        closedir(folder);
    return has_reaped;
}

static int64_t microseconds(void)
{
    return (int64_t)(monotonic_time() / 1000);
}

static void nap(void)
{
    nanosleep(&(struct timespec){.tv_nsec = NAP * 1000}, NULL);
}

/* Polls, as a blocking wait for a stuck thread would keep the others stopped for ever. */
static void await_stop(struct tracer *tracer, struct tracee *tracee, int64_t start)
{
    for (look_at(tracee); tracee->state == TRACEE_STOPPING; look_at(tracee)) {
        int64_t waited = microseconds() - start;
        int state = waited > PATIENCE_IN_KERNEL ? state_of(tracer, tracee->tid) : 'R';
        if (state == 'Z' || state == 'D' || waited > PATIENCE) {
            tracee->state = state == 'Z' ? TRACEE_GONE : TRACEE_STUCK;
            return;
        }
        if (waited < SPINNING_TIME) {
            sched_yield();
        } else {
            nap();
            ptrace(PTRACE_INTERRUPT, tracee->tid, NULL, NULL); /* An exec can lose the first. */
        }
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

/* The first thread is also a zombie during another thread's exec, but then it is not alone. */
static bool has_process_ended(struct tracer *tracer)
{
    struct bytes status = read_task_file(tracer->pid, "status", &tracer->scratch);
    return (bytes_equal(field_in(status, "State:"), bytes_of_string("Z")) &&
            bytes_equal(field_in(status, "Threads:"), bytes_of_string("1"))) ||
           (kill(tracer->pid, 0) != 0 && errno == ESRCH);
}

/* Whether an exec has killed a thread that was stopped, or has replaced the first thread. */
static bool has_met_exec(struct tracer *tracer)
{
    bool has_thread = false, has_first_thread = false, has_stuck_thread = false;
    for (size_t i = 0; i < tracer->tracees.count; i++) {
        const struct tracee *tracee = &tracer->tracees.items[i];
        struct tracee now = {.tid = tracee->tid};
        if (tracee->state == TRACEE_STOPPED && (look_at(&now), now.state != TRACEE_STOPPED))
            return true;
        has_thread |= tracee->state != TRACEE_GONE;
        has_first_thread |= tracee->tid == tracer->pid && tracee->state != TRACEE_GONE;
        has_stuck_thread |= tracee->state == TRACEE_STUCK;
    }
    if (!has_thread)
        return !has_process_ended(tracer);
    return (has_stuck_thread && reap_dead_threads(tracer->pid)) ||
           (!has_first_thread && state_of(tracer, tracer->pid) != 'Z');
}

static void *trace(void *context)
{
    struct tracer *tracer = context;
    tracer->own_tid = (int32_t)syscall(SYS_gettid);
    bool is_stopped = stop_all(tracer);
    sem_post(&tracer->stopping_ended);
    tracer->has_met_exec = is_stopped && has_met_exec(tracer);
    tracer->is_done =
        is_stopped && !tracer->has_met_exec &&
        tracer->work(tracer->context, tracer->tracees.items, tracer->tracees.count, tracer->error);
    for (size_t i = 0; i < tracer->tracees.count; i++) {
        const struct tracee *tracee = &tracer->tracees.items[i];
        if (tracee->state == TRACEE_STOPPED)
            ptrace(PTRACE_DETACH, tracee->tid, NULL, (long)tracee->signal);
    }
    return NULL;
}

/* PTRACE_SEIZE waits for an exec to finish, so the tracer cannot do the reaping that this needs. */
static void reap_while_stopping(struct tracer *tracer)
{
    for (;;) {
        struct timespec until = deadline_after(REAPING_INTERVAL * UINT64_C(1000));
        if (sem_timedwait(&tracer->stopping_ended, &until) == 0)
            return;
        reap_dead_threads(tracer->pid);
    }
}

/*
 * A thread that never stopped is detached only when its tracer ends, so the tracer runs on a thread
 * of its own.
 */
static void run_tracer(struct tracer *tracer)
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, trace, tracer) != 0) {
        us_fail(tracer->error, UNSPOOL_ERROR_NO_MEMORY,
                "cannot start a thread: out of memory or tasks");
        return;
    }
    reap_while_stopping(tracer);
    pthread_join(thread, NULL);
    /* A join returns a little before the kernel has let go of the tracees. */
    for (int64_t start = microseconds(); syscall(SYS_tgkill, getpid(), tracer->own_tid, 0) == 0 &&
                                         microseconds() - start < PATIENCE_IN_KERNEL;)
        nap();
}

bool us_while_stopped(int32_t pid, while_stopped_fn *work, void *context, unspool_error *error)
{
    if (pid == getpid())
        return us_fail(error, UNSPOOL_ERROR_ARGUMENT, "a process cannot stop itself");
    for (int attempt = 0; attempt < MOST_ATTEMPTS; attempt++) {
        struct tracer tracer = {.pid = pid, .work = work, .context = context, .error = error};
        sem_init(&tracer.stopping_ended, 0, 0);
        run_tracer(&tracer);
        sem_destroy(&tracer.stopping_ended);
        free(tracer.tracees.items);
        us_map_free(&tracer.seen);
        us_text_free(&tracer.scratch);
        if (!tracer.has_met_exec)
            return tracer.is_done;
    }
    return us_fail(error, UNSPOOL_ERROR_IO,
                   "process %" PRId32 ": it called exec each time that it was being stopped", pid);
}
