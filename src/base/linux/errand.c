#include "base/linux/errand.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/posix/clock.h"
#include "base/posix/signals.h"
#include "base/words.h"

enum {
    LOOK_INTERVAL = 100 * MILLISECOND,
    MOST_BLOCKED_LOOKS = 30,
    MOST_LEFT_BEHIND = 32,

    /* An errand's state. One that was left behind has its index in `stuck_places` instead. */
    UNDER_WAY = -1,
    FINISHED = -2,
};

/* The threads that were left behind outlive every handle, so this is the whole process's. */
static _Atomic uint64_t stuck_places[MOST_LEFT_BEHIND];

bool us_is_place_stuck(uint64_t place)
{
    for (size_t i = 0; i < MOST_LEFT_BEHIND; i++) {
        if (stuck_places[i] == place)
            return true;
    }
    return false;
}

bool us_errand_may_enter(struct errand *errand, uint64_t place)
{
    errand->place = place;
    return errand->state == UNDER_WAY && !us_is_place_stuck(place);
}

static void *run(void *context)
{
    struct errand *errand = context;
    errand->tid = (int)syscall(SYS_gettid);
    errand->run(errand);
    int index = atomic_exchange(&errand->state, FINISHED);
    if (index == UNDER_WAY) {
        sem_post(&errand->done);
        return NULL;
    }
    errand->discard(errand);
    if (index < MOST_LEFT_BEHIND)
        stuck_places[index] = 0;
    return NULL;
}

/* A thread that only waits for a processor, as on a busy machine, is not blocked. */
static bool is_blocked(int tid)
{
    char path[64], line[128] = "";
    (void)snprintf(path, sizeof path, "/proc/self/task/%d/stat", tid);
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file >= 0) {
        (void)!read(file, line, sizeof line - 1);
        close(file);
    }
    const char *name_end = strrchr(line, ')');
    return tid && !(name_end && string_begins_with(name_end, ") R"));
}

/*
 * Returns false if the errand stays blocked. The limit is on looks at its thread and not on time,
 * so a pause of the whole process, as by Ctrl-Z, does not use it up.
 */
static bool wait_for(struct errand *errand)
{
    for (unsigned blocked_looks = 0; blocked_looks < MOST_BLOCKED_LOOKS;) {
        struct timespec deadline = deadline_after(LOOK_INTERVAL);
        if (sem_timedwait(&errand->done, &deadline) == 0)
            return true;
        blocked_looks += errno == ETIMEDOUT && is_blocked(errand->tid);
    }
    return false;
}

/* Returns false if it has finished after all. */
static bool leave_behind(struct errand *errand)
{
    int index = 0, state = UNDER_WAY;
    while (index < MOST_LEFT_BEHIND &&
           !atomic_compare_exchange_strong(&stuck_places[index], &(uint64_t){0}, errand->place))
        index++;
    if (atomic_compare_exchange_strong(&errand->state, &state, index))
        return true;
    if (index < MOST_LEFT_BEHIND)
        stuck_places[index] = 0;
    return false;
}

enum errand_end us_run_errand(struct errand *errand)
{
    if (!us_is_place_stuck(0)) { /* A free entry of `stuck_places` is 0, and none is left. */
        errno = ETIMEDOUT;
        return ERRAND_NOT_STARTED;
    }
    errand->state = UNDER_WAY;
    errand->place = UINT64_MAX;
    sem_init(&errand->done, 0, 0);
    pthread_t thread;
    sigset_t old = block_signals_but_faults();
    int failure = pthread_create(&thread, NULL, run, errand);
    pthread_sigmask(SIG_SETMASK, &old, NULL);
    if (failure) {
        errno = ENOMEM;
        return ERRAND_NOT_STARTED;
    }
    if (!wait_for(errand) && leave_behind(errand)) {
        pthread_detach(thread);
        return ERRAND_LEFT_BEHIND;
    }
    pthread_join(thread, NULL);
    return ERRAND_DONE;
}
