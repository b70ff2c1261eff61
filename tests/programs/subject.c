/*
 * subject SCENE [ARGUMENT...]
 *
 * A program to record. In most scenes the time goes to leaf <- inner <- outer <- the scene.
 */
#define _GNU_SOURCE 1 /* NOLINT(bugprone-reserved-identifier) */
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include "spin.h"

FRAME void leaf(void)
{
    SPIN(300000);
}

FRAME void inner(void)
{
    leaf();
    sink++;
}

FRAME void outer(double seconds)
{
    FOR_SECONDS(seconds)
    inner();
}

FRAME void plain(char **arguments)
{
    outer(*arguments ? strtod(*arguments, NULL) : 0.25);
    sink++;
}

FRAME void descend(int depth)
{
    volatile char frame[1024];
    frame[0] = 1;
    if (depth)
        descend(depth - 1);
    else
        outer(0.2);
    sink += (unsigned)frame[0];
}

FRAME void deep(char **arguments)
{
    static volatile char *touched;
    char pages[1 << 16]; /* The kernel's copy stops at a page that was never used. */
    touched = memset(pages, 1, sizeof pages);
    descend(*arguments ? (int)strtol(*arguments, NULL, 10) : 20);
    sink += (unsigned)*touched;
    touched = NULL;
}

FRAME void recurse(int depth)
{
    if (depth)
        recurse(depth - 1);
    else
        outer(0.2);
    sink++;
}

FRAME void recursion(char **arguments)
{
    (void)arguments;
    recurse(300);
    sink++;
}

FRAME void realign(size_t size)
{
    _Alignas(64) volatile char aligned[64];
    volatile char variable[size];
    aligned[0] = variable[0] = 1;
    outer(0.2);
    sink += (unsigned)(aligned[0] + variable[0]);
}

FRAME void realigned(char **arguments)
{
    realign(*arguments ? 32 : 48);
    sink++;
}

FRAME void clocks(char **arguments)
{
    (void)arguments;
    struct timespec now;
    FOR_SECONDS(0.2)
    {
        for (int i = 0; i < 10000; i++)
            clock_gettime(CLOCK_MONOTONIC, &now);
    }
}

FRAME int by_text(const void *a, const void *b)
{
    char first[32], second[32];
    snprintf(first, sizeof first, "%g", *(const double *)a);
    snprintf(second, sizeof second, "%g", *(const double *)b);
    return strcmp(first, second);
}

/* Spends its time in the C library's code, which calls back. */
FRAME void library(char **arguments)
{
    (void)arguments;
    double numbers[100];
    FOR_SECONDS(1)
    {
        for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++)
            numbers[i] = (double)(i * 7919 % 101) / 3;
        qsort(numbers, sizeof numbers / sizeof *numbers, sizeof *numbers, by_text);
    }
}

FRAME void system_calls(char **arguments)
{
    (void)arguments;
    static char buffer[1 << 16];
    int zeros = open("/dev/zero", O_RDONLY);
    FOR_SECONDS(0.2)
    sink += (unsigned)read(zeros, buffer, sizeof buffer);
}

/* The call is its last instruction, so the return address lies in the next function. */
FRAME _Noreturn void finish(void)
{
    outer(0.2);
    _exit(0);
}

FRAME void no_return(char **arguments)
{
    (void)arguments;
    finish();
}

FRAME void handler(int signal_number)
{
    outer(0.2);
    _exit(signal_number != SIGILL && signal_number != SIGTRAP);
}

FRAME void fault_at_once(void)
{
    __builtin_trap();
}

FRAME void in_handler(char **arguments)
{
    static char other_stack[1 << 16];
    static void (*volatile fault)(void) = fault_at_once;
    sigaltstack(&(stack_t){.ss_sp = other_stack, .ss_size = sizeof other_stack}, NULL);
    struct sigaction action = {.sa_handler = handler, .sa_flags = *arguments ? SA_ONSTACK : 0};
    sigaction(SIGILL, &action, NULL);
    sigaction(SIGTRAP, &action, NULL); /* As on aarch64. */
    fault();
    sink++;
}

#ifndef STATIC
FRAME void fiber(void)
{
    outer(0.2);
    sink++;
}

/* What lies above the fiber's entry looks like return addresses. */
FRAME void on_fiber(char **arguments)
{
    (void)arguments;
    static void *dirty[1 << 13];
    static ucontext_t entered, left;
    for (size_t i = 0; i < sizeof dirty / sizeof *dirty; i++)
        dirty[i] = __builtin_return_address(0);
    getcontext(&entered);
    entered.uc_stack = (stack_t){.ss_sp = dirty, .ss_size = sizeof dirty / 2};
    entered.uc_link = &left;
    makecontext(&entered, fiber, 0);
    swapcontext(&left, &entered);
}
#endif

FRAME void forks(char **arguments)
{
    (void)arguments;
    if (fork() == 0) {
        outer(0.15);
        _exit(0);
    }
    wait(NULL);
}

FRAME void executes(char **arguments)
{
    outer(0.1);
    execv(arguments[0], arguments);
}

FRAME void *worker(void *name)
{
    prctl(PR_SET_NAME, name);
    outer(0.15);
    return NULL;
}

/* Its threads outlive it. */
FRAME void threads(char **arguments)
{
    for (pthread_t thread; *arguments; arguments++)
        pthread_create(&thread, NULL, worker, *arguments);
    pthread_exit(NULL);
}

#ifndef STATIC
/* Loads each library in turn, most likely where the one before it was, and says where. */
FRAME void plugins(char **arguments)
{
    for (; *arguments; arguments++) {
        void *library = dlopen(*arguments, RTLD_NOW);
        void (*run)(void);
        *(void **)&run = dlsym(library, "run_plugin");
        fprintf(stderr, "%p\n", *(void **)&run);
        run();
        dlclose(library);
    }
}
#endif

/* With LD_BIND_NOT set, each of these calls goes through the loader. */
FRAME void binding(char **arguments)
{
    FOR_SECONDS(0.2)
    {
        for (int i = 0; i < 1000; i++)
            sink += (unsigned)strtol(arguments[-1], NULL, 10);
    }
}

int main(int argc, char **argv)
{
#define SCENE(name) \
    {               \
#name, name \
    }
    static const struct {
        const char *name;
        void (*play)(char **arguments);
    } scenes[] = {
        SCENE(plain),     SCENE(deep),         SCENE(recursion), SCENE(realigned), SCENE(clocks),
        SCENE(no_return), SCENE(in_handler),   SCENE(forks),     SCENE(executes),  SCENE(threads),
        SCENE(binding),   SCENE(system_calls), SCENE(library),
#ifndef STATIC
        SCENE(plugins),   SCENE(on_fiber),
#endif
    };
    for (size_t i = 0; argc > 1 && i < sizeof scenes / sizeof *scenes; i++) {
        if (strcmp(argv[1], scenes[i].name) == 0) {
            scenes[i].play(argv + 2);
            return 0;
        }
    }
    return 2;
}
