#include "crash/linux/signal_stack.h"

#include <errno.h>
#include <signal.h>
#include <sys/mman.h>

/* The creator leaves it in the new thread's signal stack, which that thread then takes. */
struct thread_start {
    void *(*start)(void *);
    int (*start_c11)(void *);
    void *argument;
};

static pthread_key_t stack_key;
static int key_error;

static void unmap_stack(char *stack, size_t size)
{
    munmap(stack - STACK_GUARD_SIZE, STACK_GUARD_SIZE + size);
}

char *us_map_stack(size_t size)
{
    char *guard = mmap(NULL, STACK_GUARD_SIZE + size, PROT_NONE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK | MAP_NORESERVE, -1, 0);
    if (guard == MAP_FAILED)
        return NULL;
    char *stack = guard + STACK_GUARD_SIZE;
    if (mprotect(stack, size, PROT_READ | PROT_WRITE) == 0)
        return stack;
    unmap_stack(stack, size);
    return NULL;
}

static void *present_stack(void)
{
    stack_t present;
    return sigaltstack(NULL, &present) == 0 && !(present.ss_flags & SS_DISABLE) ? present.ss_sp
                                                                                : NULL;
}

static void drop_stack(void *stack)
{
    /* musl checks the size even of no stack. */
    stack_t none = {.ss_flags = SS_DISABLE, .ss_size = SIGNAL_STACK_SIZE};
    if (present_stack() != stack || sigaltstack(&none, NULL) == 0)
        unmap_stack(stack, SIGNAL_STACK_SIZE);
}

static void make_key(void)
{
    key_error = pthread_key_create(&stack_key, drop_stack);
}

static bool adopt_stack(void *stack)
{
    static pthread_once_t key_made = PTHREAD_ONCE_INIT;
    pthread_once(&key_made, make_key);
    int failure = key_error;
    if (!failure)
        failure = sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = SIGNAL_STACK_SIZE}, NULL) == 0
                      ? pthread_setspecific(stack_key, stack)
                      : errno;
    if (failure) {
        drop_stack(stack);
        errno = failure;
    }
    return !failure;
}

bool us_add_signal_stack(void)
{
    if (present_stack())
        return true;
    char *stack = us_map_stack(SIGNAL_STACK_SIZE);
    return stack && adopt_stack(stack);
}

/* ---- New threads. One that cannot have a signal stack starts without. ---- */

static struct thread_start *prepare_start(struct thread_start start)
{
    struct thread_start *stack = (void *)us_map_stack(SIGNAL_STACK_SIZE);
    if (stack)
        *stack = start;
    return stack;
}

/* Not inlined, so that its callers can end in tail calls, and leave no frame. */
static __attribute__((noinline)) void take_stack(void *stack)
{
    if (present_stack())
        unmap_stack(stack, SIGNAL_STACK_SIZE);
    else
        adopt_stack(stack);
}

static void *start_with_signal_stack(void *stack)
{
    struct thread_start start = *(struct thread_start *)stack;
    take_stack(stack);
    return start.start(start.argument);
}

static int start_c11_with_signal_stack(void *stack)
{
    struct thread_start start = *(struct thread_start *)stack;
    take_stack(stack);
    return start.start_c11(start.argument);
}

int us_create_thread(create_thread_fn *create, pthread_t *thread, const pthread_attr_t *attributes,
                     void *(*start)(void *), void *argument)
{
    void *stack = prepare_start((struct thread_start){start, NULL, argument});
    if (stack && create(thread, attributes, start_with_signal_stack, stack) == 0)
        return 0;
    if (stack)
        unmap_stack(stack, SIGNAL_STACK_SIZE);
    return create(thread, attributes, start, argument);
}

int us_create_c11_thread(create_c11_thread_fn *create, pthread_t *thread, int (*start)(void *),
                         void *argument)
{
    void *stack = prepare_start((struct thread_start){NULL, start, argument});
    if (stack && create(thread, start_c11_with_signal_stack, stack) == 0)
        return 0;
    if (stack)
        unmap_stack(stack, SIGNAL_STACK_SIZE);
    return create(thread, start, argument);
}
