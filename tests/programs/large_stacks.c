/*
 * Spins in `leaf` under stacks that are known by construction. Its arguments name a path, outermost
 * first, such as `thread recurse=1000 buffer=1024`. It prints the seconds that `leaf` took.
 */
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

#include "spin.h"

enum {
    FRAME_SIZE = 200,
    SIGNAL_STACK_SIZE = 1 << 20,
    THREAD_STACK_SIZE = 32 << 20,
};

static char **steps;
static double seconds = 0.1;

static void go_on(void);

FRAME static void leaf(void)
{
    double start = seconds_used();
    FOR_SECONDS(seconds)
    SPIN(200000);
    printf("%f\n", seconds_used() - start);
}

FRAME static void recurse(long depth)
{
    volatile char frame[FRAME_SIZE];
    frame[0] = 0;
    if (depth > 1)
        recurse(depth - 1);
    else
        go_on();
    sink += frame[0];
}

FRAME static void buffer(long kilobytes)
{
    volatile char untouched[(kilobytes > 0 ? kilobytes << 10 : 0) + 1];
    untouched[kilobytes << 9] = 0;
    go_on();
    sink += untouched[kilobytes << 9];
}

FRAME static void *in_thread(void *unused)
{
    go_on();
    sink++;
    return unused;
}

FRAME static void thread(__attribute__((unused)) long unused)
{
    pthread_attr_t attributes;
    pthread_t other;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, THREAD_STACK_SIZE);
    pthread_create(&other, &attributes, in_thread, NULL);
    pthread_join(other, NULL);
}

FRAME static void handler(__attribute__((unused)) int number)
{
    go_on();
    sink++;
}

FRAME static void interrupt(void *stack, int flags)
{
    stack_t alternate = {.ss_sp = stack, .ss_size = SIGNAL_STACK_SIZE};
    struct sigaction action = {.sa_handler = handler, .sa_flags = SA_ONSTACK | SA_NODEFER | flags};
    sigaltstack(&alternate, NULL); /* A nested signal is refused another, and keeps the first. */
    sigaction(SIGUSR1, &action, NULL);
    raise(SIGUSR1);
    sink++;
}

FRAME static void signal_on_heap(long has_details)
{
    char *stack = malloc(SIGNAL_STACK_SIZE);
    interrupt(stack, has_details ? SA_SIGINFO : 0);
    free(stack);
}

FRAME static void signal_on_array(__attribute__((unused)) long unused)
{
    char stack[SIGNAL_STACK_SIZE];
    interrupt(stack, 0);
    sink++;
}

#ifdef __GLIBC__
FRAME static void in_fiber(void)
{
    go_on();
    sink++;
}

FRAME static void fiber(long kilobytes)
{
    static ucontext_t outside, inside;
    getcontext(&inside);
    inside.uc_stack = (stack_t){.ss_sp = malloc(kilobytes << 10), .ss_size = kilobytes << 10};
    inside.uc_link = &outside;
    makecontext(&inside, in_fiber, 0);
    swapcontext(&outside, &inside);
    free(inside.uc_stack.ss_sp);
}
#else
#define fiber NULL
#endif

FRAME static void go_on(void)
{
    static const struct {
        const char *name;
        void (*take)(long);
    } known[] = {{"recurse", recurse},       {"buffer", buffer},         {"thread", thread},
                 {"signal", signal_on_heap}, {"array", signal_on_array}, {"fiber", fiber}};
    const char *step = *steps++;
    if (!step)
        leaf();
    for (size_t i = 0; step && i < sizeof known / sizeof *known; i++) {
        const char *value = strchr(step, '=');
        if (strncmp(step, known[i].name, strlen(known[i].name)) == 0)
            known[i].take(value ? strtol(value + 1, NULL, 10) : 0);
    }
    sink++;
}

int main(__attribute__((unused)) int argc, char **argv)
{
    const char *wanted = getenv("SECONDS_IN_LEAF");
    seconds = wanted ? strtod(wanted, NULL) : seconds;
    steps = argv + 1;
    go_on();
    return 0;
}
