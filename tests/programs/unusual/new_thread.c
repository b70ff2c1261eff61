/* Links the C library's clone and clone3, and its fork, whose child is no new thread. */
#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier) */
#include <pthread.h>
#include <sched.h>
#include <unistd.h>

static int in_clone(void *argument)
{
    return argument != NULL;
}

static void *in_thread(void *argument)
{
    return argument;
}

int main(void)
{
    static char stack[1 << 16];
    pthread_t thread;
    return clone(in_clone, stack + sizeof stack, 0, NULL) +
           pthread_create(&thread, NULL, in_thread, NULL) + fork();
}
