/* libunspool-crash.so, which installs the crash handler in any program it is preloaded into. */
#include <dlfcn.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <unspool/backtrace.h>

#include "crash/linux/signal_stack.h"

UNSPOOL_VISIBLE create_thread_fn create_thread __asm__("pthread_create");
UNSPOOL_VISIBLE create_c11_thread_fn create_c11_thread __asm__("thrd_create");

union function {
    void *address;
    create_thread_fn *create;
    create_c11_thread_fn *create_c11;
};

/* Another library's constructor may start a thread before ours has run. */
static union function find_next(_Atomic(void *) *known, const char *name)
{
    if (!*known)
        *known = dlsym(RTLD_NEXT, name);
    return (union function){*known};
}

static create_thread_fn *next_create(void)
{
    static _Atomic(void *) known;
    return find_next(&known, "pthread_create").create;
}

int create_thread(pthread_t *thread, const pthread_attr_t *attributes, void *(*start)(void *),
                  void *argument)
{
    return us_create_thread(next_create(), thread, attributes, start, argument);
}

int create_c11_thread(pthread_t *thread, int (*start)(void *), void *argument)
{
    static _Atomic(void *) known;
    return us_create_c11_thread(find_next(&known, "thrd_create").create_c11, thread, start,
                                argument);
}

/* NULL if it is empty, or if the program is set-user-ID. */
static const char *variable(const char *name)
{
    const char *value = getauxval(AT_SECURE) ? NULL : getenv(name);
    return value && *value ? value : NULL;
}

static void read_time_limit(unspool_crash_handler_options *options)
{
    enum {
        MILLISECONDS_IN_SECOND = 1000,
        LONGEST_SECONDS = 1000000,
    };
    const char *text = variable("UNSPOOL_CRASH_TIMEOUT");
    if (!text)
        return;
    char *end;
    double seconds = strtod(text, &end);
    if (*end || !(seconds >= 0 && seconds <= LONGEST_SECONDS))
        fputs("libunspool-crash.so: UNSPOOL_CRASH_TIMEOUT is not a number of seconds\n", stderr);
    else if (!(options->timeout_milliseconds = (uint64_t)(seconds * MILLISECONDS_IN_SECOND)))
        options->flags |= UNSPOOL_CRASH_NO_NAMES;
}

__attribute__((constructor)) static void install(void)
{
    next_create(); /* dlsym() takes the loader's lock, which may not be free later. */
    const char *debug_dir = variable("UNSPOOL_CRASH_DEBUG_DIR");
    unspool_crash_handler_options options = {
        .size = sizeof options,
        .path = variable("UNSPOOL_CRASH_OUTPUT"),
        .flags = UNSPOOL_CRASH_NO_THREAD_HOOK,
        .debug_dirs = &debug_dir,
        .debug_dir_count = debug_dir != NULL,
    };
    read_time_limit(&options);
    unspool_error error;
    if (!unspool_crash_handler_install(&options, &error))
        fprintf(stderr, "libunspool-crash.so: %s\n", error.message);
}
