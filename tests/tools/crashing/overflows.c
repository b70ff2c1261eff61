/* Stack overflows, and the signal stacks that their reports need. */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <threads.h>
#include <unistd.h>

#include "crashing.h"

FRAME int descend(int levels)
{
    volatile int depth = levels ? descend(levels - 1) : 0;
    return depth;
}

FRAME void overflow(void)
{
    check(setrlimit(RLIMIT_STACK, &(struct rlimit){SMALL_STACK, SMALL_STACK}) == 0);
    install();
    descend(INT32_MAX);
}

FRAME void *descend_on_thread(void *unused)
{
    descend(INT32_MAX);
    return unused;
}

FRAME void thread_overflow(void)
{
    install();
    pthread_join(start(descend_on_thread), NULL);
}

FRAME int descend_on_c11_thread(void *unused)
{
    return descend_on_thread(unused) != NULL;
}

/* Threads that are started with no attributes get this stack. */
static void shrink_default_stack(void)
{
    pthread_attr_t attributes;
    check(pthread_attr_init(&attributes) == 0 &&
          pthread_attr_setstacksize(&attributes, SMALL_STACK) == 0 &&
          pthread_setattr_default_np(&attributes) == 0);
}

FRAME void c11_overflow(void)
{
    shrink_default_stack();
    install();
    thrd_t thread;
    check(thrd_create(&thread, descend_on_c11_thread, NULL) == thrd_success);
    thrd_join(thread, NULL);
}

FRAME void *add_and_descend(void *unused)
{
    await_ready();
    check(unspool_crash_handler_add_thread(NULL));
    return descend_on_thread(unused);
}

FRAME void older_thread_overflow(void)
{
    pthread_t thread = start(add_and_descend);
    install();
    sem_post(&is_ready);
    pthread_join(thread, NULL);
}

/* The kernel's own frame takes the first part of a signal stack. */
FRAME void *descend_with_small_stack(void *unused)
{
    size_t size = (size_t)sysconf(_SC_MINSIGSTKSZ) + PAGE;
    char *guard =
        mmap(NULL, PAGE + size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    check(mprotect(guard, PAGE, PROT_NONE) == 0 &&
          sigaltstack(&(stack_t){.ss_sp = guard + PAGE, .ss_size = size}, NULL) == 0);
    return descend_on_thread(unused);
}

FRAME void small_signal_stack(void)
{
    install();
    pthread_join(start(descend_with_small_stack), NULL);
}

static size_t count_mappings(void)
{
    size_t count = 0;
    FILE *maps = fopen("/proc/self/maps", "r");
    for (int character; (character = getc(maps)) != EOF;)
        count += character == '\n';
    fclose(maps);
    return count;
}

FRAME void short_threads(void)
{
    install();
    pthread_join(start(do_nothing), NULL);
    size_t before = count_mappings();
    for (int i = 0; i < REPEATS; i++)
        pthread_join(start(do_nothing), NULL);
    printf("%zu more\n", count_mappings() - before);
    exit(0);
}

FRAME void late_library_overflow(void)
{
    shrink_default_stack();
    install();
    union {
        void *address;
        void (*function)(void *(*)(void *));
    } symbol = {from_plugin("run_on_thread")};
    install();
    symbol.function(descend_on_thread);
}

const struct scene overflow_scenes[] = {
    SCENE(overflow),
    SCENE(thread_overflow),
    SCENE(c11_overflow),
    SCENE(older_thread_overflow),
    SCENE(small_signal_stack),
    SCENE(short_threads),
    SCENE(late_library_overflow),
    {0},
};
