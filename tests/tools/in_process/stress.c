/*
 * stress WALKS
 *
 * Walks from a fast timer's signal, while threads allocate, load and unload libraries, replace
 * registered code, refresh, and walk themselves. Prints how many walks were exact, short and wrong.
 */
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "shadow.h"

enum {
    THREAD_COUNT = 4,
    NANOSECONDS_APART = 20000,
};

static atomic_ulong exact, cut_short, wrong;
static unsigned long wanted;
static _Thread_local timer_t timer;
static _Thread_local volatile bool is_armed;

static void report(const char *verdict, const unspool_frame *frames, size_t count, unspool_end end)
{
    static unspool_location location = {.size = sizeof location};
    static atomic_int reports;
    if (reports++)
        return;
    fprintf(stderr, "%s, %s:\n", verdict, unspool_end_name(end));
    for (size_t i = 0; i < count; i++) {
        unspool_self_locate(&frames[i], &location);
        fprintf(stderr, "  %s+%llx %s\n", location.module,
                (unsigned long long)location.link_address, unspool_method_name(frames[i].method));
    }
}

static NOT_INLINED void judge_walk(void *context)
{
    unspool_frame frames[MOST_FRAMES];
    unspool_end end;
    int saved_errno = errno;
    size_t count = unspool_backtrace(context, frames, MOST_FRAMES, &end);
    bool is_exact = frames_above_shadow(frames, count, end) > 0 && errno == saved_errno;
    bool is_short = !is_exact && is_only_short(frames, count, end);
    if (!is_exact)
        report(is_short ? "short" : "wrong", frames, count, end);
    *(is_exact ? &exact : is_short ? &cut_short : &wrong) += !is_exact || context;
}

static void on_timer(UNUSED int number, UNUSED siginfo_t *details, void *context)
{
#if defined(__SANITIZE_THREAD__) /* It delivers a signal late, with a context that is gone. */
    (void)context;
    judge_walk(NULL);
    exact++;
#else
    judge_walk(exact % 8 ? context : NULL);
    exact += exact % 8 == 0;
#endif
    is_armed = false;
}

static size_t random_below(size_t limit)
{
    static _Thread_local uint64_t seed = 1;
    seed = seed * 6364136223846793005U + 1442695040888963407U;
    return (size_t)((seed >> 24) % limit);
}

/* Once, so that a slow handler cannot starve the work. */
static void arm_timer(void)
{
    if (!is_armed) {
        is_armed = true;
        timer_settime(
            timer, 0,
            &(struct itimerspec){.it_value.tv_nsec = 1000 + (long)random_below(NANOSECONDS_APART)},
            NULL);
    }
}

static NOT_INLINED void work(void);

static NOT_INLINED int work_under_relay(void *relay_return)
{
    shadow_push(relay_return);
    ENTER();
    work();
    shadow.depth -= 2;
    return 0;
}

static _Thread_local char *code;
/* The loader has one of its own, which ThreadSanitizer cannot see. */
static pthread_mutex_t loader_lock = PTHREAD_MUTEX_INITIALIZER;

static NOT_INLINED void work(void)
{
    ENTER();
    arm_timer();
    relay_fn *relay;
    size_t choice = random_below(shadow.depth < 40 ? 400 : 200);
    if (choice == 0) {
        unspool_self_refresh(NULL);
    } else if (choice < 100) {
        void *volatile block = malloc(random_below(200000));
        free(block);
    } else if (choice < 200) {
        judge_walk(NULL);
    } else if (choice < 250) {
        pthread_mutex_lock(&loader_lock);
        void *plugin = open_plugin(random_below(4), random_below(2), &relay);
        pthread_mutex_unlock(&loader_lock);
        relay(work_under_relay);
        arm_timer();
        pthread_mutex_lock(&loader_lock);
        dlclose(plugin);
        pthread_mutex_unlock(&loader_lock);
    } else {
        unspool_code range;
        relay = write_stub(code + shadow.depth * STUB_SIZE, random_below(2), &range);
        if (!unspool_self_add_code(&range, NULL))
            give_up("code cannot be added");
        relay(work_under_relay);
        arm_timer();
        unspool_self_remove_code(range.start, range.end, NULL);
    }
    LEAVE();
}

static void *run_thread(UNUSED void *argument)
{
    code = map_code(MOST_FRAMES * STUB_SIZE);
    shadow_begin();
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGPROF};
    event._sigev_un._tid = gettid();
    if (timer_create(CLOCK_MONOTONIC, &event, &timer) != 0)
        give_up("there is no timer");
    while (exact + cut_short + wrong < wanted)
        work();
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    timer_delete(timer);
    return NULL;
}

int main(int argc, char **argv)
{
    wanted = argc == 2 ? strtoul(argv[1], NULL, 10) : 0;
    if (!wanted || !unspool_self_open(NULL, NULL))
        give_up("usage: stress WALKS");
    sigaction(SIGPROF,
              &(struct sigaction){.sa_sigaction = on_timer, .sa_flags = SA_SIGINFO | SA_RESTART},
              NULL);
    pthread_t threads[THREAD_COUNT];
    for (size_t i = 0; i < THREAD_COUNT; i++)
        pthread_create(&threads[i], NULL, run_thread, NULL);
    for (size_t i = 0; i < THREAD_COUNT; i++)
        pthread_join(threads[i], NULL);
    printf("%lu exact %lu short %lu wrong\n", exact, cut_short, wrong);
    unspool_self_close();
    return 0;
}
