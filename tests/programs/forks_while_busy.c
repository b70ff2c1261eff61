/*
 * Forks while another thread is in the middle of naming a frame ("naming"), or holds the loader's
 * lock ("loader"). The child then refreshes, and prints the names of its stack. With a second
 * argument, the child starts a thread first.
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier,cert-*): it is for us to define. */
#endif
#include <link.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>
#include <unspool/backtrace.h>

static sem_t is_busy, has_forked;
static _Thread_local bool must_linger;
static unspool_frame frames[16];
static size_t frame_count;

/* A fork may rightly wait for this thread, so this thread cannot wait for the fork for ever. */
static void linger(void)
{
    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    until.tv_sec++;
    sem_post(&is_busy);
    sem_timedwait(&has_forked, &until);
}

static bool demangle(void *context, const char *name, char *out, size_t capacity)
{
    (void)context;
    if (must_linger)
        linger();
    return (size_t)snprintf(out, capacity, "%s", name) < capacity;
}

static const char *name_of(const unspool_frame *frame)
{
    unspool_source_info info;
    unspool_self_symbolize(frame, UNSPOOL_WANT_SYMBOL, NULL, 0, &info);
    return info.symbol ? info.symbol : "??";
}

static void *name_a_frame(void *unused)
{
    must_linger = true;
    name_of(&frames[0]);
    return unused;
}

static int hold_lock(struct dl_phdr_info *info, size_t size, void *context)
{
    (void)info, (void)size, (void)context;
    sem_post(&is_busy);
    sem_wait(&has_forked);
    return 1;
}

static void *list_libraries(void *unused)
{
    dl_iterate_phdr(hold_lock, NULL);
    return unused;
}

static void *stay(void *unused)
{
    pause();
    return unused;
}

static int run_child(bool has_thread)
{
    alarm(30);
    pthread_t thread;
    if (has_thread && pthread_create(&thread, NULL, stay, NULL) != 0)
        return 1;
    puts(name_of(&frames[0]));
    for (int round = 0; round < 2; round++) {
        if (!unspool_self_refresh(NULL))
            return 1;
    }
    unspool_end end;
    frame_count = unspool_backtrace(NULL, frames, sizeof frames / sizeof *frames, &end);
    for (size_t i = 0; i < frame_count; i++)
        puts(name_of(&frames[i]));
    return end != UNSPOOL_END_ROOT;
}

int main(int argc, char **argv)
{
    unspool_self_options options = {.size = sizeof options, .demangle = demangle};
    if (argc < 2 || !unspool_self_open(&options, NULL))
        return 2;
    frame_count = unspool_backtrace(NULL, frames, 1, NULL);
    sem_init(&is_busy, 0, 0);
    sem_init(&has_forked, 0, 0);
    pthread_t thread;
    pthread_create(&thread, NULL, strcmp(argv[1], "naming") == 0 ? name_a_frame : list_libraries,
                   NULL);
    sem_wait(&is_busy);
    pid_t child = fork();
    if (child == 0)
        return run_child(argc > 2);
    sem_post(&has_forked);
    pthread_join(thread, NULL);
    int status = 1;
    waitpid(child, &status, 0);
    return status != 0;
}
