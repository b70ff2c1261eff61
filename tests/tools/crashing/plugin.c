/* Loaded after the crash handler has been installed. */
#include <pthread.h>

#define EXPORTED __attribute__((visibility("default")))

EXPORTED int fault_in_plugin(const volatile int *address);
EXPORTED void run_on_thread(void *(*start)(void *));

int fault_in_plugin(const volatile int *address)
{
    return *address + 1;
}

void run_on_thread(void *(*start)(void *))
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, start, NULL) == 0)
        pthread_join(thread, NULL);
}
