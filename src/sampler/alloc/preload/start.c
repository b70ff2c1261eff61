/* The start and the end of a process, and the start of a forked one. */
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>
#include <unspool/backtrace.h>

#include "base/posix/clock.h"
#include "base/words.h"
#include "sampler/alloc/preload/children.h"
#include "sampler/alloc/preload/originals.h"

struct settings us_settings;
struct process_state *us_process;

static atomic_bool has_started;
static bool is_wiped_on_fork;
static void (*original_exit)(int status);

void *us_map_memory(size_t size)
{
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        return NULL;
    madvise(memory, size, MADV_DONTFORK);
    return memory;
}

/* ---- The environment. A program may define getenv() itself, as bash does. ---- */

const char *us_value_of(const char *entry, const char *name)
{
    size_t size = strlen(name);
    return strncmp(entry, name, size) == 0 && entry[size] == '=' ? entry + size + 1 : NULL;
}

static char **find_variable(const char *name)
{
    char **entry = environ;
    while (*entry && !us_value_of(*entry, name))
        entry++;
    return *entry ? entry : NULL;
}

static bool read_settings(struct settings *settings)
{
    char **entry = find_variable(SETTINGS_VARIABLE);
    if (!entry || strlen(*entry) >= sizeof settings->variable)
        return false;
    memcpy(settings->variable, *entry, strlen(*entry));
    struct cursor words =
        cursor_over(bytes_of_string(us_value_of(settings->variable, SETTINGS_VARIABLE)));
    uint64_t version = cursor_hex(&words);
    settings->socket = cursor_hex(&words);
    settings->secret = cursor_hex(&words);
    uint64_t interval = cursor_hex(&words);
    settings->clock = (clockid_t)cursor_hex(&words);
    struct bytes library = cursor_word(&words);
    if (words.failed || version != PROTOCOL_VERSION || !library.size || !interval ||
        interval > LARGEST_INTERVAL)
        return false;
    settings->library = (const char *)library.data;
    settings->interval = (size_t)interval;
    return true;
}

/* Some runtimes look for the auxiliary vector after the first environment, so its end must stay. */
static void remove_variable(char **entry)
{
    bool is_first_environment = (uintptr_t)environ > (uintptr_t)__builtin_frame_address(0) &&
                                (uintptr_t)environ < getauxval(AT_RANDOM);
    if (is_first_environment) {
        char *removed = *entry;
        memmove(environ + 1, environ, (size_t)(entry - environ) * sizeof *entry);
        *environ++ = removed;
        return;
    }
    for (; *entry; entry++)
        entry[0] = entry[1];
}

/* The program sees the environment that it was meant to have. children.c puts ours back. */
static void restore_environment(void)
{
    char **entry = find_variable(SETTINGS_VARIABLE);
    if (entry)
        remove_variable(entry);
    entry = find_variable(PRELOAD_VARIABLE);
    const char *list = entry ? us_value_of(*entry, PRELOAD_VARIABLE) : "";
    size_t size = strlen(us_settings.library);
    if (!entry || strncmp(list, us_settings.library, size) != 0)
        return;
    if (!list[size]) {
        remove_variable(entry);
    } else if (list[size] == ':') {
        char *own = malloc(strlen(*entry));
        if (own) {
            stpcpy(stpcpy(own, PRELOAD_VARIABLE "="), list + size + 1);
            *entry = own;
        }
    }
}

/* ---- Starting ---- */

static void start_child(void)
{
    if (!is_wiped_on_fork)
        memset(us_process, 0, sizeof *us_process);
    us_restart_countdown();
}

/* The kernel's wiping also serves a child that is made without fork(), and so without handlers. */
static void start_recording(void)
{
    struct process_state *process =
        mmap(NULL, sizeof *process, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (process == MAP_FAILED || !unspool_self_open(NULL, NULL) ||
        pthread_atfork(NULL, NULL, start_child) != 0)
        return;
    is_wiped_on_fork = madvise(process, sizeof *process, MADV_WIPEONFORK) == 0;
    us_find_python();
    us_process = process;
    if (us_lock_ring()) /* The new ring tells the recorder that an exec has ended the old heap. */
        us_unlock_ring();
}

void us_start(void)
{
    static bool has_originals;
    if (LIKELY(has_started) || us_thread.is_busy)
        return;
    int saved_errno = errno;
    us_thread.is_busy = true;
    if (!has_originals) {
        us_find_originals();
        us_find_ways_to_exec();
        original_exit = (void (*)(int))us_next_function("_exit");
        has_originals = true;
    }
    if (environ) { /* The C library may not have started yet. */
        if (read_settings(&us_settings))
            start_recording();
        has_started = true;
    }
    us_thread.is_busy = false;
    errno = saved_errno;
}

bool us_has_started(void)
{
    return has_started;
}

/* The program, or a library that comes before ours, may define malloc() too. */
static bool is_malloc_ours(void)
{
    size_t countdown = us_thread.countdown, count_before = us_thread.slow_count;
    us_thread.countdown = 0;
    us_programs_free(us_programs_malloc(1));
    us_thread.countdown = countdown;
    return us_thread.slow_count != count_before;
}

__attribute__((constructor)) static void start_library(void)
{
    us_start();
    if (!us_settings.interval)
        return;
    int saved_errno = errno;
    size_t countdown = us_thread.countdown;
    us_thread.is_busy = true;
    if (environ)
        restore_environment();
    if (us_process && !is_malloc_ours())
        us_report_trouble(TROUBLE_BYPASSED);
    if (us_process && us_python_uses_mimalloc())
        us_report_trouble(TROUBLE_PYTHON_HEAP);
    us_thread.is_busy = false;
    us_thread.countdown = countdown;
    errno = saved_errno;
}

/* ---- Ending ---- */

/* The recorder would notice the exit too late to put it in order among others' samples. */
__attribute__((destructor)) static void note_exit(void)
{
    if (us_process && us_process->ring && us_process->pid == getpid()) /* Not after a vfork(). */
        us_process->ring->exit_time = time_by_clock(us_settings.clock);
}

EXPORTED void hook_exit(int status) __asm__("_exit");
EXPORTED void hook_exit(int status)
{
    us_start();
    note_exit();
    original_exit(status);
}

/* gcc's AddressSanitizer would refuse to run after another library. */
EXPORTED const char *sanitizer_options(void) __asm__("__asan_default_options");
EXPORTED const char *sanitizer_options(void)
{
    return "verify_asan_link_order=0";
}
