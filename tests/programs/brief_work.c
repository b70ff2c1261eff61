/*
 * Does all its work in brief `threads` or `processes`, as many as its second argument says. Prints
 * the nanoseconds that the kernel has counted for them all.
 */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "spin.h"

static double length; /* Of the next task's work, in seconds. */

FRAME static void *work(void *unused)
{
    FOR_SECONDS(length)
    SPIN(1000);
    return unused;
}

static long long nanoseconds_of(int who)
{
    struct rusage usage;
    getrusage(who, &usage);
    return (usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * 1000000000LL +
           (usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) * 1000LL;
}

int main(__attribute__((unused)) int argc, char **argv)
{
    for (long left = strtol(argv[2], NULL, 10); left > 0; left--) {
        /* 0.3 ms on average. Tasks of one length could keep step with the sampler's timer. */
        length = 0.0001 + 0.0004 * drand48();
        pthread_t thread;
        if (strcmp(argv[1], "threads") == 0) {
            pthread_create(&thread, NULL, work, NULL);
            pthread_join(thread, NULL);
        } else if (fork() == 0) {
            seconds_used(); /* Its first call faults pages in, which is no part of the work. */
            _exit(work(NULL) != NULL);
        } else {
            wait(NULL);
        }
    }
    printf("%lld\n", nanoseconds_of(RUSAGE_SELF) + nanoseconds_of(RUSAGE_CHILDREN));
    return 0;
}
