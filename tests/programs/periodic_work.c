/* Works for a quarter of each millisecond. Prints its processor time, in nanoseconds. */
#include <stdio.h>
#include <time.h>

enum {
    MILLISECOND = 1000000,
    SECOND = 1000 * MILLISECOND,
};

static long long time_of(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (long long)now.tv_sec * SECOND + now.tv_nsec;
}

int main(void)
{
    for (int i = 0; i < 500; i++) {
        long long tick = (time_of(CLOCK_MONOTONIC) / MILLISECOND + 1) * MILLISECOND;
        clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME,
                        &(struct timespec){tick / SECOND, tick % SECOND}, NULL);
        long long end = time_of(CLOCK_PROCESS_CPUTIME_ID) + MILLISECOND / 4;
        while (time_of(CLOCK_PROCESS_CPUTIME_ID) < end)
            continue;
    }
    printf("%lld\n", time_of(CLOCK_PROCESS_CPUTIME_ID));
    return 0;
}
