/* Says that it has started, and keeps a second thread busy for a second. */
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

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

int main(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, run_thread, NULL);
    puts("started");
    fflush(stdout);
    return (int)sleep(1);
}
