/*
 * Threads and processes that come and go. Each mode prints a line when it is ready.
 *
 *   chain     2 ms threads, each of which starts the next, until the end of its input
 *   links     ends once the chain in this folder has grown by 6 threads
 *   later     works at the end of its input
 *   brief     at the end of its input, 600 threads of 0.3 ms, each on another processor than main
 *   calls     at the end of its input, 200 empty threads, and then 0.2 s of system calls
 *   family    an idle process with a child and a grandchild, which work at the end of the input
 *   pair      at the end of its input, one thread loads libm, another then works in it, and a third
 *             that this starts works too. It prints the second's tid.
 *   forks     starts a child every millisecond until its input ends, and then they all work
 */
#define _GNU_SOURCE 1 /* NOLINT(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
#include <dlfcn.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "spin.h"

static FRAME void work(double seconds)
{
    FOR_SECONDS(seconds)
    SPIN(20000);
}

static void say(long number)
{
    printf("%ld\n", number);
    (void)fflush(stdout);
}

static void await_end_of_input(void)
{
    while (getchar() != EOF)
        continue;
}

static pthread_t start(void *(*function)(void *), const pthread_attr_t *attributes)
{
    pthread_t thread;
    if (pthread_create(&thread, attributes, function, NULL) != 0)
        abort();
    return thread;
}

static atomic_uint *link_count;

static void map_link_count(void)
{
    int file = open("links", O_RDWR | O_CREAT, 0600);
    if (ftruncate(file, sizeof *link_count) != 0)
        abort();
    link_count = mmap(NULL, sizeof *link_count, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
}

static void await_links(void)
{
    for (unsigned first = *link_count; *link_count - first < 6;)
        usleep(2000);
}

static void *link_of_chain(void *unused)
{
    work(0.002);
    ++*link_count;
    pthread_detach(start(link_of_chain, NULL));
    return unused;
}

static void *work_briefly(void *unused)
{
    work(0.0003);
    return unused;
}

static void *do_nothing(void *unused)
{
    return unused;
}

/* On one processor, the kernel may hand a counter on from thread to thread, with its period. */
static void run_brief_threads(void)
{
    cpu_set_t others, own;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    sched_getaffinity(0, sizeof others, &others);
    CPU_ZERO(&own);
    CPU_SET(sched_getcpu(), &own);
    CPU_XOR(&others, &others, &own);
    sched_setaffinity(0, sizeof own, &own);
    pthread_attr_setaffinity_np(&attributes, sizeof others, CPU_COUNT(&others) ? &others : &own);
    for (int i = 0; i < 600; i++)
        pthread_join(start(work_briefly, &attributes), NULL);
}

static void make_calls(void)
{
    static char buffer[1 << 20];
    for (int i = 0; i < 200; i++)
        pthread_join(start(do_nothing, NULL), NULL);
    int zeros = open("/dev/zero", O_RDONLY);
    FOR_SECONDS(0.2)
    sink += (unsigned)read(zeros, buffer, sizeof buffer);
}

static void run_family(void)
{
    int generation = 0;
    while (generation < 2 && fork() == 0)
        generation++;
    if (generation == 2)
        say(getpid());
    await_end_of_input();
    if (generation)
        work(0.06);
    wait(NULL);
}

static pthread_barrier_t loaded;
static double (*cube_root)(double);

static void *work_as_offspring(void *unused)
{
    work(0.01);
    return unused;
}

static void *work_in_library(void *unused)
{
    say(gettid());
    pthread_barrier_wait(&loaded);
    FOR_SECONDS(0.06)
    for (int i = 0; i < 10000; i++)
        sink += (unsigned)cube_root(i);
    pthread_join(start(work_as_offspring, NULL), NULL);
    return unused;
}

static void run_pair(void)
{
    pthread_barrier_init(&loaded, NULL, 2);
    pthread_t second = start(work_in_library, NULL);
    await_end_of_input();
    *(void **)&cube_root = dlsym(dlopen("libm.so.6", RTLD_NOW), "cbrt");
    work(0.01);
    pthread_barrier_wait(&loaded);
    pthread_join(second, NULL);
}

/* Each child prints its pid. Only the latest few are kept, and only they work. */
static void run_forks(void)
{
    pid_t children[8] = {0};
    const size_t kept = sizeof children / sizeof *children;
    for (size_t count = 0;
         count < kept || poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, 1) == 0; count++) {
        pid_t *child = &children[count % kept];
        if (*child && kill(*child, SIGKILL) == 0)
            waitpid(*child, NULL, 0);
        if ((*child = fork()) == 0) {
            await_end_of_input();
            work(0.015);
            say(getpid());
            _exit(0);
        }
    }
    while (wait(NULL) > 0)
        continue;
}

static bool is(const char *mode, const char *name)
{
    return strcmp(mode, name) == 0;
}

int main(int argc, char **argv)
{
    const char *mode = argc > 1 ? argv[1] : "";
    if (!is(mode, "family") && !is(mode, "pair"))
        say(getpid());
    if (is(mode, "chain") || is(mode, "links"))
        map_link_count();
    if (is(mode, "links")) {
        await_links();
        return 0;
    }
    if (is(mode, "chain"))
        start(link_of_chain, NULL);
    else if (is(mode, "family"))
        run_family();
    else if (is(mode, "pair"))
        run_pair();
    else if (is(mode, "forks"))
        run_forks();
    await_end_of_input();
    if (is(mode, "brief"))
        run_brief_threads();
    else if (is(mode, "calls"))
        make_calls();
    else if (is(mode, "later"))
        work(0.06);
    return 0;
}
