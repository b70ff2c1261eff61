/* A library for Python's ctypes: C between Python frames, and C that works or waits. */
#include <unistd.h>

void relay(void (*callback)(void));
void spin_left(int count);
void spin_right(int count);
void await_byte(void);

static volatile unsigned long total;

void relay(void (*callback)(void))
{
    callback();
    total++;
}

void spin_left(int count)
{
    while (count--)
        total += 1;
}

void spin_right(int count)
{
    while (count--)
        total += 2;
}

void await_byte(void)
{
    char byte;
    total += (unsigned long)write(STDOUT_FILENO, "waiting\n", 8);
    total += (unsigned long)read(STDIN_FILENO, &byte, 1);
}
