/* Functions that optimizers split into parts, or whose common runs they outline. */
#include "bare.h"

static volatile long sink, rare = 1;

KEPT __attribute__((cold)) static void complain(long value, const volatile char *room)
{
    sink += value + room[0];
}

KEPT static long work(long value, const volatile char *room)
{
    return value + room[0];
}

KEPT __attribute__((cold, noreturn)) static void give_up(const volatile char *room)
{
    sink += room[0];
    quit();
}

/* Their ends are alike, and their cold parts lie side by side. */
#define FRAMED(name, size, is_last)                \
    KEPT static long name(long a, long b)          \
    {                                              \
        volatile char room[size];                  \
        room[0] = 0;                               \
        if (work(a, room) == 77) {                 \
            complain(b, room);                     \
            if (is_last)                           \
                give_up(room);                     \
        }                                          \
        long c = work(b, room), d = work(c, room); \
        sink = c;                                  \
        sink = d;                                  \
        return (a ^ b) + (c ^ d);                  \
    }

/* Their middles are alike, and they have no frame to keep lr in. */
#define LEAF(name, constant)              \
    KEPT static long name(long a, long b) \
    {                                     \
        sink = a;                         \
        sink = b;                         \
        sink = a ^ b;                     \
        sink = a + b;                     \
        sink = a - b;                     \
        sink = a * b;                     \
        sink = a | b;                     \
        return sink * (constant) + a;     \
    }

FRAMED(first, 16, 0)
FRAMED(last, 200, 1)
FRAMED(second, 16, 0)
FRAMED(third, 16, 0)
FRAMED(fourth, 64, 0)
LEAF(leaf_a, 3)
LEAF(leaf_b, 77)
LEAF(leaf_c, 1234)

int main(void)
{
    for (long a = 76; a <= 77; a++)
        sink = first(a, rare) + second(a, rare) + third(a, rare) + fourth(a, rare);
    sink = leaf_a(rare, rare) + leaf_b(rare, rare) + leaf_c(rare, rare);
    sink = last(76 + rare, rare);
    return 0;
}
