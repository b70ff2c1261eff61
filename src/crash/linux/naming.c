/*
 * Naming is not signal-safe, so a copy of the process does it. That copy has one thread, can be
 * killed when its time is up, and leaves the memory that goes into the core as it was.
 */
#include <errno.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/posix/clock.h"
#include "base/spare_heap.h"
#include "crash/linux/imports.h"
#include "crash/linux/linux.h"
#include "self/self.h"

enum {
    FREED_DESCRIPTORS = 32,
    NAPS_AFTER_KILL = 1000, /* A read from a dead disk or server cannot be ended. */
};

/* Makes the C library, the decompressors and the demangler allocate from the spare heap too. */
static void lend_spare_heap(struct crash_report *report, void *context)
{
    (void)report, (void)context;
    struct redirection redirections[] = {
        {"malloc", (uintptr_t)us_malloc, 0},
        {"calloc", (uintptr_t)us_calloc, 0},
        {"realloc", (uintptr_t)us_realloc, 0},
        {"free", (uintptr_t)us_free, 0},
    };
    us_redirect_imports(redirections, COUNT_OF(redirections));
}

static void refresh(struct crash_report *report, void *context)
{
    (void)context;
    if (us_self_refresh_private(report->settings->self))
        us_crash_walk(report);
}

static _Noreturn void run_child(struct crash_report *report)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    us_crash_note_child();
    /* Naming opens files, and the program may have run out of descriptors. */
    for (int descriptor = STDERR_FILENO + 1; descriptor < FREED_DESCRIPTORS; descriptor++) {
        if (descriptor != us_crash_output())
            close(descriptor);
    }
    us_self_note_lone_child();
    us_spare_heap_begin();
    us_crash_try(lend_spare_heap, report, NULL);
    /* Files may have the rules that memory lacks, and runtimes may have announced their code. */
    if (report->stack.has_doubts)
        us_crash_try(refresh, report, NULL);
    _exit(us_crash_write_names(report) ? NAMING_DONE : NAMING_CRASHED);
}

/*
 * fork() would take malloc's locks. With no signal for its end, the program's own waits do not see
 * the child either, but qemu-user refuses that.
 */
static pid_t start_child(void)
{
    long child = syscall(SYS_clone, 0L, 0L, 0L, 0L, 0L);
    if (child < 0 && errno == EINVAL)
        child = syscall(SYS_clone, (long)SIGCHLD, 0L, 0L, 0L, 0L);
    return (pid_t)child;
}

/* Leaves `status` as it is if another thread has waited for the child. */
static bool has_ended(pid_t child, int *status)
{
    return waitpid(child, status, WNOHANG | __WALL) != 0;
}

enum naming_outcome us_crash_name_in_child(struct crash_report *report)
{
    uint64_t deadline = monotonic_time() + report->settings->timeout_milliseconds * MILLISECOND;
    pid_t child = start_child();
    if (child < 0)
        return NAMING_NOT_STARTED;
    if (child == 0)
        run_child(report);
    int status = 0;
    while (!has_ended(child, &status)) {
        if (monotonic_time() >= deadline) {
            kill(child, SIGKILL);
            for (int i = 0; i < NAPS_AFTER_KILL && !has_ended(child, &status); i++)
                us_crash_nap();
            return NAMING_TIMED_OUT;
        }
        us_crash_nap();
    }
    return status ? NAMING_CRASHED : NAMING_DONE;
}
