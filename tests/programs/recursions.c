/* recursions PERIOD DEPTH THREADS: threads that wait below a cycle of calls. With 0, it aborts. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static int period, depth, thread_count;
static pthread_barrier_t arrived;
static volatile int returns;

static void wait_or_abort(void)
{
    if (!thread_count)
        abort();
    pthread_barrier_wait(&arrived);
    pause();
}

static void turn(int left);

/* NOLINTBEGIN(misc-no-recursion) */
static __attribute__((noinline)) void step(int left)
{
    if (!left)
        wait_or_abort();
    else if (period > 1 && left % period == 0)
        turn(left - 1);
    else
        step(left - 1);
    returns++;
}

static inline __attribute__((always_inline)) void lean(int left)
{
    step(left - 1);
}

static __attribute__((noinline)) void turn(int left)
{
    lean(left);
    returns++;
}
/* NOLINTEND(misc-no-recursion) */

static void *work(void *unused)
{
    step(depth);
    return unused;
}

int main(int argc, char **argv)
{
    if (argc != 4)
        return 2;
    period = (int)strtol(argv[1], NULL, 10);
    depth = (int)strtol(argv[2], NULL, 10);
    thread_count = (int)strtol(argv[3], NULL, 10);
    if (!thread_count)
        work(NULL);
    pthread_barrier_init(&arrived, NULL, (unsigned)thread_count + 1);
    for (int i = 0; i < thread_count; i++)
        pthread_create(&(pthread_t){0}, NULL, work, NULL);
    pthread_barrier_wait(&arrived);
    puts("ready");
    fflush(stdout);
    pause();
}
