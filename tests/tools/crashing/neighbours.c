/* Crashes beside other threads, in a child, and in a library that was loaded late. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "crashing.h"

static pthread_barrier_t together;

FRAME void *fault_with_others(void *unused)
{
    pthread_barrier_wait(&together);
    fault();
    return unused;
}

SHARED_FRAME void at_once(void)
{
    install();
    pthread_barrier_init(&together, NULL, 4);
    for (int i = 0; i < 3; i++)
        start(fault_with_others);
    pthread_join(start(fault_with_others), NULL);
}

FRAME void *fault_on_thread(void *unused)
{
    fault();
    return unused;
}

/* The report goes to a pipe, and its first byte makes the main thread exit. */
FRAME void exit_meanwhile(void)
{
    int to_main[2];
    check(pipe(to_main) == 0 && dup2(to_main[1], STDERR_FILENO) >= 0);
    install();
    start(fault_on_thread);
    check(read(to_main[0], &(char){0}, 1) == 1);
    exit(0);
}

FRAME void forked(void)
{
    install();
    pid_t child = fork();
    if (child == 0)
        fault();
    int status;
    check(waitpid(child, &status, 0) == child && wait(NULL) < 0);
    printf("child %d died of %d\n", (int)child, WTERMSIG(status));
    exit(0);
}

FRAME void late_library(void)
{
    install();
    union {
        void *address;
        int (*function)(const volatile int *);
    } symbol = {from_plugin("fault_in_plugin")};
    check(!option("moves") || chdir("..") == 0);
    symbol.function(nowhere);
}

const struct scene neighbour_scenes[] = {
    SCENE(at_once), SCENE(exit_meanwhile), SCENE(forked), SCENE(late_library), {0},
};
