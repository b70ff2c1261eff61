/* faulty FAULT: commits a fault that a sanitizer finds, and exits as if refusing its input. */
#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

static volatile int number = INT_MAX;
static char *volatile block;
static atomic_bool is_written;

static void *write_number(void *argument)
{
    number = 1;
    atomic_store_explicit(&is_written, true, memory_order_relaxed);
    return argument;
}

int main(int argc, char **argv)
{
    const char *fault = argv[argc - 1];
    block = malloc(1);
    if (strcmp(fault, "overrun") == 0)
        block[1] = 0;
    if (strcmp(fault, "overflow") == 0)
        number++;
    /* Many, as a stale copy of a pointer hides its block from the search for leaks. */
    for (int i = 0; i < 100 && strcmp(fault, "leak") == 0; i++)
        block = malloc(1);
    if (strcmp(fault, "race") == 0) {
        pthread_t thread;
        pthread_create(&thread, NULL, write_number, NULL);
        /* ThreadSanitizer can miss two writes at the same instant. A relaxed load orders none. */
        while (!atomic_load_explicit(&is_written, memory_order_relaxed))
            continue;
        number = 2;
        pthread_join(thread, NULL);
    }
    return 1;
}
