/*
 * If any thread is inside dl_iterate_phdr(), dlopen() or dlclose() when another forks, glibc leaves
 * the lock of its list of libraries held in the child for good. The list can then never change, so
 * it is safe to read without the lock.
 */
#include "self/linux/loader.h"

/* Before the system's <elf.h>, whose macros have the same names. */
#include "object/elf/elf.h"

#include <link.h>

#if defined(__GLIBC__)
#include <pthread.h>
#include <signal.h>
#include <sys/auxv.h>
#if __GLIBC_PREREQ(2, 32)
#include <sys/single_threaded.h>
#define MAY_HAVE_THREADS (!__libc_single_threaded)
#else
#define MAY_HAVE_THREADS true
#endif

#include "base/file.h"
#include "base/posix/clock.h"
#include "base/words.h"
#include "self/memory.h"

enum {
    PATIENCE_NANOSECONDS = 250 * 1000 * 1000,
    LARGEST_STAT_FILE = 4096,
    FIELDS_BEFORE_THREAD_COUNT = 17, /* In /proc/self/stat, after the name. */
};

enum lock_state {
    LOCK_WORKS,
    LOCK_UNTRIED, /* Since a fork. */
    LOCK_AWAITED, /* By the probe. */
    LOCK_NEEDLESS,
};

static _Atomic(enum lock_state) lock_state;

void us_loader_note_fork(void)
{
    if (MAY_HAVE_THREADS)
        lock_state = LOCK_UNTRIED;
}

void us_loader_note_lone_child(void)
{
    lock_state = LOCK_NEEDLESS;
}

/* With no other thread to change it, the list of libraries needs no lock, held or not. */
static bool is_only_thread(void)
{
    struct text stat = {0};
    const char *name_end = us_file_read("/proc/self/stat", LARGEST_STAT_FILE, &stat, NULL)
                               ? strrchr(us_text_string(&stat), ')')
                               : NULL;
    struct cursor fields = cursor_over(bytes_of_string(name_end ? name_end + 1 : ""));
    for (int i = 0; i < FIELDS_BEFORE_THREAD_COUNT; i++)
        cursor_word(&fields);
    struct cursor count = cursor_over(cursor_word(&fields));
    bool is_alone = cursor_left(&count) && cursor_decimal(&count) <= 1;
    us_text_free(&stat);
    return is_alone;
}

static int stop_at_first(struct dl_phdr_info *info, size_t size, void *context)
{
    (void)info, (void)size, (void)context;
    return 1;
}

static void *probe(void *unused)
{
    dl_iterate_phdr(stop_at_first, NULL);
    lock_state = LOCK_WORKS;
    return unused;
}

/* The loader's lock cannot be tested, so a spare thread takes it, and is left behind if stuck. */
static void try_lock(void)
{
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    lock_state = LOCK_AWAITED;
    pthread_t thread;
    bool has_started = pthread_create(&thread, NULL, probe, NULL) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (!has_started) {
        lock_state = LOCK_UNTRIED;
        return;
    }
    struct timespec until = deadline_after(PATIENCE_NANOSECONDS);
    if (pthread_timedjoin_np(thread, NULL, &until) != 0)
        pthread_detach(thread);
}

/* The fork may have come in the middle of dlclose(), so the library may be unmapped. */
static int visit_header(uint64_t address, const char *name, library_fn *visit, void *context)
{
    struct bytes headers;
    uint64_t load_bias;
    if (!us_is_readable(address, PROBED_PAGE) ||
        !us_elf_find_loaded((struct bytes){pointer_to(address), PROBED_PAGE}, &headers, &load_bias))
        return 0;
    struct dl_phdr_info info = {
        .dlpi_addr = (uintptr_t)load_bias,
        .dlpi_name = name,
        .dlpi_phdr = (const void *)headers.data,
        .dlpi_phnum = (uint16_t)(headers.size / sizeof *info.dlpi_phdr),
    };
    return visit(&info, sizeof info, context);
}

void us_each_library(library_fn *visit, void *context)
{
    if (lock_state == LOCK_UNTRIED && !is_only_thread())
        try_lock();
    if (lock_state == LOCK_WORKS) {
        dl_iterate_phdr(visit, context);
        return;
    }
    /* The program comes first. Unlike a library, it may not be linked for address 0. */
    int stop = visit_header(getauxval(AT_PHDR) / PROBED_PAGE * PROBED_PAGE, "", visit, context);
    for (const struct link_map *link = _r_debug.r_map; !stop && link && (link = link->l_next);)
        stop = visit_header(link->l_addr, link->l_name, visit, context);
}
#else
/* musl and Bionic are left to their own handling of forks. */
void us_loader_note_fork(void)
{
}

void us_loader_note_lone_child(void)
{
}

void us_each_library(library_fn *visit, void *context)
{
    dl_iterate_phdr(visit, context);
}
#endif
