/* A library for Python's ctypes: C between Python frames, and C that works or waits. */
#include <signal.h>
#include <unistd.h>

void relay(void (*callback)(void));
void spin_left(int count);
void spin_right(int count);
void await_byte(void);

static volatile unsigned long total;

/* For stepper.c, this marks one round of busy.py, late enough for its code to be specialized. */
#ifdef STEPPED_ROUND
#define SPINS(count) 1
static void mark_round(void)
{
    static int round;
    round++;
    if (round == STEPPED_ROUND || round == STEPPED_ROUND + 1)
        raise(SIGUSR1);
}
#else
#define SPINS(count) count
#define mark_round()
#endif

void relay(void (*callback)(void))
{
    mark_round();
    callback();
    total++;
}

void spin_left(int count)
{
    for (int left = SPINS(count); left > 0; left--)
        total += 1;
}

void spin_right(int count)
{
    for (int left = SPINS(count); left > 0; left--)
        total += 2;
}

void await_byte(void)
{
    char byte;
    total += (unsigned long)write(STDOUT_FILENO, "waiting\n", 8);
    total += (unsigned long)read(STDIN_FILENO, &byte, 1);
}
