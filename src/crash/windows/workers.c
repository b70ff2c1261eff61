#include "crash/windows/workers.h"

#include <errno.h>
#include <winternl.h>

#include "base/error.h"
#include "self/windows/host.h"

enum {
    WORKER_STACK_SIZE = 2 << 20,
    START_MILLISECONDS = 60 * 1000,
    LOADER_LOCK_IN_PEB = 0x110,
    STACK_ALIGNMENT = 16,
    CALL_AREA = 40, /* A return address and the home area. */
};

static struct worker_thread {
    HANDLE thread, has_job, is_idle;
    DWORD id;
    crash_step_fn *job;
    struct crash_report *report;
    bool has_succeeded, is_stopped;
    void **volatile innermost_step;
} workers[WORKER_COUNT];

static struct worker_thread *this_worker(void)
{
    for (size_t i = 0; i < WORKER_COUNT; i++) {
        if (workers[i].id == GetCurrentThreadId())
            return &workers[i];
    }
    return NULL;
}

/* The C library's longjmp() would unwind through the frames that have faulted. */
bool us_crash_try(crash_step_fn *step, struct crash_report *report, void *context)
{
    void *here[5], **volatile outer = this_worker()->innermost_step;
    if (__builtin_setjmp(here)) {
        this_worker()->innermost_step = outer;
        return false;
    }
    this_worker()->innermost_step = here;
    step(report, context);
    this_worker()->innermost_step = outer;
    return true;
}

static void escape(void)
{
    __builtin_longjmp(this_worker()->innermost_step, 1);
}

bool us_divert_worker(CONTEXT *context)
{
    const struct worker_thread *worker = this_worker();
    if (!worker || !worker->innermost_step)
        return false;
    context->Rip = (uintptr_t)escape;
    context->Rsp = context->Rsp / STACK_ALIGNMENT * STACK_ALIGNMENT - CALL_AREA;
    return true;
}

static DWORD WINAPI serve(void *context)
{
    struct worker_thread *worker = context;
    errno = 0; /* The C library allocates a thread's data on first use. */
    while (SetEvent(worker->is_idle) &&
           WaitForSingleObject(worker->has_job, INFINITE) == WAIT_OBJECT_0)
        worker->has_succeeded = us_crash_try(worker->job, worker->report, NULL);
    return 0;
}

/* As in a DllMain, during which no thread can start. */
static bool holds_loader_lock(void)
{
    const char *process = (const char *)((const TEB *)this_thread())->ProcessEnvironmentBlock;
    const CRITICAL_SECTION *lock = *(CRITICAL_SECTION *const *)(process + LOADER_LOCK_IN_PEB);
    return (uintptr_t)lock->OwningThread == GetCurrentThreadId();
}

static bool start(struct worker_thread *worker)
{
    if (worker->thread)
        return true;
    worker->has_job = worker->has_job ? worker->has_job : CreateEventW(NULL, FALSE, FALSE, NULL);
    worker->is_idle = worker->is_idle ? worker->is_idle : CreateEventW(NULL, TRUE, FALSE, NULL);
    if (worker->has_job && worker->is_idle)
        worker->thread = CreateThread(NULL, WORKER_STACK_SIZE, serve, worker,
                                      STACK_SIZE_PARAM_IS_A_RESERVATION, &worker->id);
    if (worker->thread && !holds_loader_lock())
        WaitForSingleObject(worker->is_idle, START_MILLISECONDS);
    return worker->thread != NULL;
}

bool us_start_workers(unspool_error *error)
{
    return (start(&workers[WRITER]) && start(&workers[NAMER])) ||
           us_fail(error, UNSPOOL_ERROR_NO_MEMORY, "the crash handler's threads cannot be started");
}

static bool await_idle(struct worker_thread *worker, const struct crash_report *report)
{
    DWORD limit = (DWORD)report->settings->timeout_milliseconds +
                  (worker == &workers[WRITER] ? EXTRA_MILLISECONDS_FOR_ADDRESSES : 0);
    if (!worker->is_stopped && WaitForSingleObject(worker->is_idle, limit) != WAIT_OBJECT_0) {
        SuspendThread(worker->thread);
        worker->is_stopped = true;
    }
    return !worker->is_stopped;
}

bool us_run_on_worker(enum worker which, crash_step_fn *job, struct crash_report *report)
{
    struct worker_thread *worker = &workers[which];
    if (!await_idle(worker, report))
        return false;
    worker->job = job;
    worker->report = report;
    ResetEvent(worker->is_idle);
    SetEvent(worker->has_job);
    return await_idle(worker, report) && worker->has_succeeded;
}

bool us_worker_is_stopped(enum worker worker)
{
    return workers[worker].is_stopped;
}
