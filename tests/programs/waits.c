/*
 * Waits of each kind, in functions that time themselves. Each argument names one. It prints each
 * function's name with its elapsed and its processor time, in nanoseconds.
 */
#define _GNU_SOURCE 1 /* NOLINT(bugprone-reserved-identifier) */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define FRAME __attribute__((noinline))
#define NO_TAIL_CALL() __asm__ volatile("")

enum {
    MILLISECOND = 1000000,
    CROWD = 4,
    IDLE_POOL = 50,
    CONTENDED = 2, /* A state of glibc's mutex. */
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int there[2], back[2], silent[2];

static long long now(clockid_t clock)
{
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static void require(int is_true)
{
    if (!is_true) {
        perror("waits");
        exit(1);
    }
}

FRAME static void timed(const char *name, void (*work)(void))
{
    long long start = now(CLOCK_MONOTONIC), used = now(CLOCK_THREAD_CPUTIME_ID);
    work();
    printf("%s %lld %lld\n", name, now(CLOCK_MONOTONIC) - start,
           now(CLOCK_THREAD_CPUTIME_ID) - used);
}

#define TIMED(work) timed(#work, work)

FRAME static void nap(long nanoseconds)
{
    require(nanosleep(&(struct timespec){0, nanoseconds}, NULL) == 0);
}

FRAME static void spin(long long nanoseconds)
{
    for (long long end = now(CLOCK_THREAD_CPUTIME_ID) + nanoseconds;
         now(CLOCK_THREAD_CPUTIME_ID) < end;) {
        for (volatile int i = 0; i < 100000; i++)
            continue;
    }
}

static pthread_t start(void *(*routine)(void *))
{
    pthread_t thread;
    require(pthread_create(&thread, NULL, routine, NULL) == 0);
    return thread;
}

FRAME static void long_sleep(void)
{
    nap(300L * MILLISECOND);
    NO_TAIL_CALL();
}

FRAME static void short_sleeps(void)
{
    for (long long end = now(CLOCK_MONOTONIC) + 400LL * MILLISECOND; now(CLOCK_MONOTONIC) < end;)
        nap(MILLISECOND / 5);
}

/* These calls are never restarted, so any signal would make them fail. */
FRAME static void polls(void)
{
    int set = epoll_create1(0);
    for (int i = 0; i < 5; i++)
        require(poll(NULL, 0, 20) == 0 && epoll_wait(set, &(struct epoll_event){0}, 1, 20) == 0);
}

/* ---- A mutex ---- */

FRAME static void release_lock(void)
{
    pthread_mutex_unlock(&lock);
    NO_TAIL_CALL();
}

FRAME static void take_lock(void)
{
    pthread_mutex_lock(&lock);
    NO_TAIL_CALL();
}

FRAME static void *holder(void *unused)
{
    pthread_setname_np(pthread_self(), "holder");
    pthread_mutex_lock(&lock);
    require(write(there[1], "", 1) == 1);
    while (__atomic_load_n(&lock.__data.__lock, __ATOMIC_RELAXED) != CONTENDED)
        sched_yield();
    nap(300L * MILLISECOND);
    release_lock();
    return unused;
}

FRAME static void mutex(void)
{
    pthread_t thread = start(holder);
    require(read(there[0], &(char){0}, 1) == 1);
    TIMED(take_lock);
    pthread_join(thread, NULL);
}

/* ---- Pipes ---- */

FRAME static void *slow_writer(void *unused)
{
    for (int i = 0; i < 10; i++) {
        nap(30L * MILLISECOND);
        require(write(there[1], "", 1) == 1);
    }
    return unused;
}

FRAME static void read_pipe(void)
{
    for (int i = 0; i < 10; i++)
        require(read(there[0], &(char){0}, 1) == 1);
}

FRAME static void slow_pipe(void)
{
    pthread_t thread = start(slow_writer);
    TIMED(read_pipe);
    pthread_join(thread, NULL);
}

FRAME static void *echo(void *unused)
{
    for (char byte = 1; byte;)
        require(read(there[0], &byte, 1) == 1 && write(back[1], &byte, 1) == 1);
    return unused;
}

FRAME static void exchange(void)
{
    long long end = now(CLOCK_MONOTONIC) + 1000LL * MILLISECOND;
    for (char byte = 1; byte;) {
        byte = (char)(now(CLOCK_MONOTONIC) < end);
        require(write(there[1], &byte, 1) == 1 && read(back[0], &byte, 1) == 1);
    }
}

/* As many switches as the machine can make. */
FRAME static void ping_pong(void)
{
    pthread_t thread = start(echo);
    TIMED(exchange);
    pthread_join(thread, NULL);
}

/* ---- The disk ---- */

FRAME static void syncs(void)
{
    int file = open("synced", O_WRONLY | O_CREAT, 0600);
    for (long long end = now(CLOCK_MONOTONIC) + 400LL * MILLISECOND; now(CLOCK_MONOTONIC) < end;)
        require(write(file, "x", 1) == 1 && fsync(file) == 0);
}

/* ---- More threads than processors ---- */

FRAME static void compete(void)
{
    spin(150LL * MILLISECOND);
    NO_TAIL_CALL();
}

FRAME static void *competitor(void *unused)
{
    TIMED(compete);
    return unused;
}

FRAME static void crowd(void)
{
    cpu_set_t one = {0};
    CPU_SET(sched_getcpu(), &one);
    require(sched_setaffinity(0, sizeof one, &one) == 0);
    pthread_t threads[CROWD];
    for (int i = 0; i < CROWD; i++)
        threads[i] = start(competitor);
    for (int i = 0; i < CROWD; i++)
        pthread_join(threads[i], NULL);
}

/* ---- Waits that outlast a recording ---- */

FRAME static void *read_for_ever(void *unused)
{
    require(read(silent[0], &(char){0}, 1) == 1);
    return unused;
}

/* Says that it is ready, and goes on when its input is closed. */
FRAME static void stuck(void)
{
    start(read_for_ever);
    puts("ready");
    fflush(stdout);
    require(read(STDIN_FILENO, &(char){0}, 1) == 0);
}

FRAME static void idle_pool(void)
{
    for (int i = 0; i < IDLE_POOL; i++)
        start(read_for_ever);
}

FRAME static void say_so_and_pause(void)
{
    puts("pausing");
    fflush(stdout);
    pause();
    NO_TAIL_CALL();
}

/* Leaves the first thread as a zombie. */
FRAME static void leave(void)
{
    start(read_for_ever);
    puts("leaving");
    fflush(stdout);
    syscall(SYS_exit, 0);
}

/* Its frame has no fixed size, and its room is full of return addresses that look right. */
FRAME static void sleep_in_room(size_t size)
{
    void **room = size ? __builtin_alloca(size * sizeof *room) : NULL;
    for (size_t i = 0; i < size; i++)
        room[i] = __builtin_return_address(0);
    __asm__ volatile("" : : "r"(room) : "memory");
    nanosleep(&(struct timespec){0, 200L * MILLISECOND}, NULL);
    NO_TAIL_CALL();
}

FRAME static void roomy_sleep(void)
{
    sleep_in_room(64);
    NO_TAIL_CALL();
}

int main(int argc, char **argv)
{
#define KIND(work)  \
    {               \
#work, work \
    }
    static const struct {
        const char *name;
        void (*work)(void);
    } kinds[] = {KIND(long_sleep), KIND(short_sleeps), KIND(polls),     KIND(mutex),
                 KIND(slow_pipe),  KIND(ping_pong),    KIND(syncs),     KIND(crowd),
                 KIND(stuck),      KIND(roomy_sleep),  KIND(idle_pool), KIND(say_so_and_pause),
                 KIND(leave)};
    require(pipe(there) == 0 && pipe(back) == 0 && pipe(silent) == 0);
    for (int i = 1; i < argc; i++) {
        for (size_t kind = 0; kind < sizeof kinds / sizeof *kinds; kind++) {
            if (strcmp(argv[i], kinds[kind].name) == 0)
                timed(argv[i], kinds[kind].work);
        }
    }
    return 0;
}
