/*
 * steady [wait]
 *
 * Says that it has started, and keeps a second thread busy for half a second of CPU time. With an
 * argument, that time counts from the end of its input.
 */
#include <pthread.h>
#include <stdio.h>
#include <time.h>

static __attribute__((noinline)) void spin(void)
{
    for (volatile unsigned turns = 0;;)
        turns++;
}

static void *run_thread(void *argument)
{
    spin();
    return argument;
}

int main(int argc, __attribute__((unused)) char **argv)
{
    pthread_t thread;
    pthread_create(&thread, NULL, run_thread, NULL);
    puts("started");
    fflush(stdout);
    while (argc > 1 && getchar() != EOF)
        continue;
    return clock_nanosleep(CLOCK_PROCESS_CPUTIME_ID, 0, &(struct timespec){0, 500000000}, NULL);
}
