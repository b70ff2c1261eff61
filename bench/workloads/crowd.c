/* Keeps 50 threads busy for ever. Each does a little work and is replaced, and some run a process.
 */
#include <pthread.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    THREADS = 50,
    NUMBERS = 2000,
    ROUNDS = 100,
};

static int compare(const void *one, const void *other)
{
    return strcmp(one, other);
}

static void sort_numbers(unsigned seed, int rounds)
{
    char(*numbers)[16] = calloc(NUMBERS, sizeof *numbers);
    for (int round = 0; numbers && round < rounds; round++) {
        for (int i = 0; i < NUMBERS; i++)
            snprintf(numbers[i], sizeof *numbers, "%d", rand_r(&seed));
        qsort(numbers, NUMBERS, sizeof *numbers, compare);
    }
    free(numbers);
}

static void *work(void *context)
{
    unsigned number = *(unsigned *)context;
    char name[16];
    snprintf(name, sizeof name, "worker-%u", number);
    pthread_setname_np(pthread_self(), name);
    sort_numbers(number, ROUNDS);
    pid_t child;
    if (number % 5 == 0 && posix_spawn(&child, "/proc/self/exe", NULL, NULL,
                                       (char *[]){"crowd", "child", NULL}, environ) == 0)
        waitpid(child, NULL, 0);
    return NULL;
}

int main(int argc, __attribute__((unused)) char **argv)
{
    if (argc > 1) {
        sort_numbers(1, ROUNDS / 2);
        return 0;
    }
    pthread_t threads[THREADS];
    unsigned numbers[THREADS];
    for (unsigned number = 0;; number++) {
        unsigned slot = number % THREADS;
        if (number >= THREADS)
            pthread_join(threads[slot], NULL);
        numbers[slot] = number;
        if (pthread_create(&threads[slot], NULL, work, &numbers[slot]) != 0)
            return 1;
    }
}
