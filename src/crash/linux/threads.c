/* Telling threads apart, and giving them the signal stack that a report of an overflow needs. */
#include <sys/syscall.h>
#include <unistd.h>

#include "base/error.h"
#include "base/posix/clock.h"
#include "crash/linux/imports.h"
#include "crash/linux/linux.h"
#include "crash/linux/signal_stack.h"

/* Older C libraries lack it. */
extern create_c11_thread_fn thrd_create __attribute__((weak));

/* The real functions. Our own imports get redirected too, so these are noted beforehand. */
static create_thread_fn *original_create;
static create_c11_thread_fn *original_create_c11;

uint32_t us_crash_process_id(void)
{
    return (uint32_t)getpid();
}

uint32_t us_crash_thread_id(void)
{
    return (uint32_t)syscall(SYS_gettid);
}

void us_crash_nap(void)
{
    nanosleep(&(struct timespec){.tv_nsec = MILLISECOND}, NULL);
}

static int create_thread(pthread_t *thread, const pthread_attr_t *attributes,
                         void *(*start)(void *), void *argument)
{
    return us_create_thread(original_create, thread, attributes, start, argument);
}

static int create_c11_thread(pthread_t *thread, int (*start)(void *), void *argument)
{
    return us_create_c11_thread(original_create_c11, thread, start, argument);
}

void us_crash_watch_new_threads(void)
{
    if (!original_create) {
        original_create = pthread_create;
        original_create_c11 = thrd_create;
    }
    struct redirection redirections[] = {
        {"pthread_create", (uintptr_t)create_thread, (uintptr_t)original_create},
        {"thrd_create", (uintptr_t)create_c11_thread, (uintptr_t)original_create_c11},
    };
    us_redirect_imports(redirections, original_create_c11 ? 2 : 1);
}

bool unspool_crash_handler_add_thread(unspool_error *error)
{
    return us_add_signal_stack() || us_fail_errno(error, "an alternate signal stack");
}
