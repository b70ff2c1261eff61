/* A profiler inside the program: SIGPROF's handler stores stacks, which are named afterwards. */
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/time.h>

#include <unspool/backtrace.h>

enum {
    MOST_SAMPLES = 100,
    MOST_FRAMES = 64,
    MICROSECONDS_APART = 1000,
};

static struct sample {
    unspool_frame frames[MOST_FRAMES];
    size_t count;
    unspool_end end;
} samples[MOST_SAMPLES];

static atomic_size_t sample_count;

static void take_sample(__attribute__((unused)) int number,
                        __attribute__((unused)) siginfo_t *details, void *context)
{
    size_t index = atomic_fetch_add(&sample_count, 1);
    if (index < MOST_SAMPLES)
        samples[index].count =
            unspool_backtrace(context, samples[index].frames, MOST_FRAMES, &samples[index].end);
}

/* As a line of folded stacks, for a flame graph. */
static void print_sample(const struct sample *sample)
{
    if (sample->end != UNSPOOL_END_ROOT)
        printf("[cut: %s];", unspool_end_name(sample->end));
    for (size_t i = sample->count; i--;) {
        unspool_source_info info;
        unspool_self_symbolize(&sample->frames[i], UNSPOOL_WANT_SYMBOL, NULL, 0, &info);
        printf("%s%s", info.symbol ? info.symbol : "?", i ? ";" : " 1\n");
    }
}

static int compare(const void *a, const void *b)
{
    return *(const int *)a - *(const int *)b;
}

static __attribute__((noinline)) void work(void)
{
    while (sample_count < MOST_SAMPLES) {
        int numbers[1000];
        for (int i = 0; i < 1000; i++)
            numbers[i] = i * 7919 % 1009;
        qsort(numbers, 1000, sizeof *numbers, compare);
    }
}

int main(void)
{
    unspool_error error;
    if (!unspool_self_open(NULL, &error)) {
        fprintf(stderr, "%s\n", error.message);
        return EXIT_FAILURE;
    }
    struct timeval interval = {.tv_usec = MICROSECONDS_APART};
    sigaction(SIGPROF,
              &(struct sigaction){.sa_sigaction = take_sample, .sa_flags = SA_SIGINFO | SA_RESTART},
              NULL);
    setitimer(ITIMER_PROF, &(struct itimerval){interval, interval}, NULL);
    work();
    setitimer(ITIMER_PROF, &(struct itimerval){0}, NULL);

    for (size_t i = 0; i < MOST_SAMPLES; i++)
        print_sample(&samples[i]);
    unspool_self_close();
    return EXIT_SUCCESS;
}
