/* Alternate signal stacks. The preloaded library has a copy of this, so it uses only libc. */
#ifndef UNSPOOL_CRASH_LINUX_SIGNAL_STACK_H
#define UNSPOOL_CRASH_LINUX_SIGNAL_STACK_H

#include <pthread.h>
#include <stdbool.h>

enum {
    /* Other handlers run on it too. Only the pages that they touch take memory. */
    SIGNAL_STACK_SIZE = 256 << 10,
    STACK_GUARD_SIZE = 64 << 10, /* The largest page. */
};

/* The lowest address of a new stack, which has a guard below it. On failure NULL, and errno. */
char *us_map_stack(size_t size);

/* Gives this thread one until it ends, unless it has one. On failure it sets errno. */
bool us_add_signal_stack(void);

/* These start a thread that has one, through pthread_create() and thrd_create() or their like. */
typedef int create_thread_fn(pthread_t *thread, const pthread_attr_t *attributes,
                             void *(*start)(void *), void *argument);
typedef int create_c11_thread_fn(pthread_t *thread, int (*start)(void *), void *argument);
int us_create_thread(create_thread_fn *create, pthread_t *thread, const pthread_attr_t *attributes,
                     void *(*start)(void *), void *argument);
int us_create_c11_thread(create_c11_thread_fn *create, pthread_t *thread, int (*start)(void *),
                         void *argument);

#endif
