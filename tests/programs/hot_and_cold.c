/*
 * One function that runs, named HOT, between pages of others that never do. An address that is off
 * by a page gets one of their names. The argument is "crash", "wait", "signal" to spin in a
 * handler, or milliseconds to spin for.
 */
#include <signal.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#ifndef HOT
#define HOT hot
#endif

#define COLD(name) ".type " name ", %function\n" name ": .fill 12288\n.size " name ", 12288\n"

__asm__(".text\n" COLD("cold_before"));

static volatile long sink;
static int *volatile nowhere;

__attribute__((noinline)) void HOT(const char *order)
{
    if (*order == 'c')
        *nowhere = 1;
    if (*order == 'w' && write(1, "\n", 1) == 1)
        pause();
    for (clock_t end = strtol(order, NULL, 10) * (CLOCKS_PER_SEC / 1000); clock() < end;) {
        for (int i = 0; i < 1000000; i++)
            sink += i;
    }
}

static void on_signal(int number)
{
    HOT("80");
    sink += number;
}

int main(int argc, char **argv)
{
    struct sigaction action = {.sa_handler = on_signal};
    if (*argv[argc - 1] == 's' && sigaction(SIGUSR1, &action, NULL) == 0)
        raise(SIGUSR1);
    else
        HOT(argv[argc - 1]);
    return sink == 1;
}

__asm__(".text\n" COLD("cold_after"));
