/*
 * Parks a thread in each of several places. Then, by its first argument:
 *
 *   wait [N]     parks N more, prints a line, and echoes the number of signals for each byte read
 *   deep         the same, with a stack of a megabyte and a handler on a stack of its own
 *   churn        the same, while threads start and end
 *   vfork        the same, with a thread that the kernel will not interrupt
 *   orphan       the same, after the main thread has ended
 *   write, call, abort, overflow [HANDLER ARGUMENT]
 *                crashes in a new thread; Crashpad's handler, if named, dumps it
 */
#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier) */
#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define KEPT static __attribute__((noinline))
#define INLINED static inline __attribute__((always_inline))

enum {
    SMALL_STACK = 1 << 18,
    LARGE_STACK = 1 << 21,
};

static char **arguments;
static int never_written[2];
static sem_t has_started;
static volatile int newest_thread, signal_count, sink;
static int *volatile nowhere;
static void (*volatile no_function)(void);

static int is_mode(const char *mode)
{
    return strcmp(arguments[1], mode) == 0;
}

static void announce(const char *name)
{
    prctl(PR_SET_NAME, name);
    newest_thread = gettid();
    sem_post(&has_started);
}

/* ---- Places to park ---- */

INLINED void read_byte(void)
{
    char byte;
    sink = (int)read(never_written[0], &byte, 1);
}

KEPT void park(const char *name)
{
    announce(name);
    for (;;)
        read_byte();
}

KEPT void *reader(void *name)
{
    park(name);
    return NULL;
}

KEPT void *waiter(void *name)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
    pthread_mutex_lock(&lock);
    announce(name);
    while (pthread_cond_wait(&condition, &lock) == 0)
        continue;
    return name;
}

KEPT int compare(const void *left, const void *right)
{
    park("sorter");
    return left < right;
}

KEPT void *sorter(void *name)
{
    int items[2] = {0};
    qsort(items, 2, sizeof *items, compare);
    return name;
}

KEPT void on_signal(int number)
{
    park("handler");
    sink = number;
}

static void use_signal_stack(void)
{
    static char room[SMALL_STACK];
    sigaltstack(&(stack_t){.ss_sp = room, .ss_size = sizeof room}, NULL);
}

KEPT void *handler(void *name)
{
    if (is_mode("deep"))
        use_signal_stack();
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_ONSTACK}, NULL);
    sink = raise(SIGUSR1);
    return name;
}

KEPT void descend(int depth, const char *name) /* NOLINT(misc-no-recursion) */
{
    volatile char room[1000];
    room[0] = 0;
    if (depth > 1)
        descend(depth - 1, name);
    else if (name)
        park(name);
    sink = room[0] == 0;
}

KEPT void *diver(void *name)
{
    descend(is_mode("deep") ? 1000 : 20, name);
    return name;
}

KEPT void *forker(void *name)
{
    announce(name);
    if (vfork() == 0) {                   /* NOLINT(clang-analyzer-security.insecureAPI.vfork) */
        prctl(PR_SET_PDEATHSIG, SIGKILL); /* NOLINT(clang-analyzer-unix.Vfork) */
        read_byte();
        _exit(0);
    }
    return name;
}

/* ---- Starting threads ---- */

static pthread_t start(void *(*function)(void *), const char *name)
{
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, is_mode("deep") ? LARGE_STACK : SMALL_STACK);
    if (pthread_create(&thread, &attributes, function, (void *)name) != 0)
        abort();
    return thread;
}

static void await_sleep(int thread)
{
    char path[64], state = 0;
    snprintf(path, sizeof path, "/proc/self/task/%d/stat", thread);
    for (; state != 'S' && state != 'D'; usleep(200)) {
        FILE *file = fopen(path, "r");
        if (!file || fscanf(file, "%*[^)]) %c", &state) != 1)
            abort();
        fclose(file);
    }
}

static void start_parked(void *(*function)(void *), const char *name)
{
    start(function, name);
    sem_wait(&has_started);
    await_sleep(newest_thread);
}

KEPT void *brief(void *name)
{
    descend(100, NULL);
    return name;
}

KEPT void *churner(void *name)
{
    while (pthread_join(start(brief, name), NULL) == 0)
        continue;
    return name;
}

/* ---- Crashing ---- */

/* The handler traces its parent, and finds the crash through this record. */
static void call_crashpad(int number, siginfo_t *details, void *context)
{
    struct {
        uint64_t details, context;
        int32_t thread;
    } crash = {(uintptr_t)details, (uintptr_t)context, gettid()};
    char option[64];
    snprintf(option, sizeof option, "--trace-parent-with-exception=%p", (void *)&crash);
    prctl(PR_SET_PTRACER, getpid());
    if (fork() == 0)
        execl(arguments[2], arguments[2], arguments[3], option, NULL);
    wait(NULL);
    _exit(number);
}

INLINED void write_nowhere(void)
{
    *nowhere = 1;
}

KEPT void crash(void)
{
    if (is_mode("write"))
        write_nowhere();
    else if (is_mode("call"))
        no_function();
    else if (is_mode("overflow"))
        descend(SMALL_STACK, NULL);
    else
        abort();
    sink = 0;
}

KEPT void *crasher(void *name)
{
    struct sigaction action = {.sa_sigaction = call_crashpad, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    prctl(PR_SET_NAME, name);
    await_sleep(getpid());
    use_signal_stack();
    if (arguments[2])
        sigaction(SIGSEGV, &action, NULL);
    crash();
    return name;
}

/* ---- Waiting ---- */

static void count_signal(int number)
{
    signal_count += number == SIGRTMIN;
}

KEPT void *answer(void *name)
{
    sigset_t none;
    sigemptyset(&none);
    sigaction(SIGRTMIN, &(struct sigaction){.sa_handler = count_signal, .sa_flags = SA_RESTART},
              NULL);
    pthread_sigmask(SIG_SETMASK, &none, NULL);
    do
        dprintf(STDOUT_FILENO, "%d\n", signal_count);
    while (read(STDIN_FILENO, &(char){0}, 1) == 1);
    exit(name != NULL);
}

int main(int count, char **words)
{
    sigset_t counted;
    sigemptyset(&counted);
    sigaddset(&counted, SIGRTMIN);
    pthread_sigmask(SIG_BLOCK, &counted, NULL);
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
    arguments = words;
    if (count < 2 || pipe(never_written) != 0 || sem_init(&has_started, 0, 0) != 0)
        return 2;

    start_parked(reader, "reader");
    start_parked(waiter, "waiter");
    start_parked(sorter, "sorter");
    start_parked(handler, "handler");
    start_parked(diver, "diver");
    for (long more = is_mode("wait") && count > 2 ? strtol(words[2], NULL, 10) : 0; more; more--)
        start_parked(diver, "diver");
    if (is_mode("vfork"))
        start_parked(forker, "forker");
    if (is_mode("churn"))
        start(churner, "churner");
    if (is_mode("orphan")) {
        start(answer, NULL);
        pthread_exit(NULL);
    }
    if (is_mode("write") || is_mode("call") || is_mode("abort") || is_mode("overflow"))
        pthread_join(start(crasher, "crasher"), NULL);
    answer(NULL);
}
