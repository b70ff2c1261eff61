/* Functions that end in a call which never returns, each just before one with another frame. */
#include <stdlib.h>

#define KEPT __attribute__((noinline, used))

long use(long value, void *room);
__attribute__((noreturn, visibility("hidden"))) void give_up(const char *why, double how_much);

#define CASE(n)                                     \
    case n:                                         \
        value = use(value * ((n) + 3), room) + (n); \
        break;

#define SWITCH(name, size)                                                                     \
    KEPT static long name(long value, long which)                                              \
    {                                                                                          \
        char room[size];                                                                       \
        switch (which) {                                                                       \
            CASE(0)                                                                            \
            CASE(1) CASE(2) CASE(3) CASE(4) CASE(5) CASE(6) default : __builtin_unreachable(); \
        }                                                                                      \
        return use(value, room) + 1;                                                           \
    }

KEPT static long always_aborts(long value)
{
    char room[40];
    use(use(value, room), room);
    abort();
}

KEPT static long frameless_switch(long value, long which)
{
    switch (which) {
    case 0:
        return value * 3;
    case 1:
        return value ^ 77;
    case 2:
        return value >> 2;
    case 3:
        return value * value;
    case 4:
        return value - 9;
    default:
        __builtin_unreachable();
    }
}

KEPT static long aborts_early(long value)
{
    char room[72];
    if (use(value, room) < 0) {
        use(0, room);
        abort();
    }
    for (int i = 0; i < 3; i++)
        value = use(use(use(value, room), room), room);
    return value + 1;
}

SWITCH(first_switch, 200)

KEPT static long gives_up(long value)
{
    char room[24];
    if (use(value, room))
        give_up("its constants follow the call", 0.1 * (double)value);
    return use(use(use(value, room), "one"), "two") + 1;
}

KEPT static long tail_call(long (*next)(long), long value)
{
    return next(value + 1);
}

KEPT static void takes_any(const char *why, ...)
{
    __builtin_va_list arguments;
    __builtin_va_start(arguments, why);
    use(__builtin_va_arg(arguments, long), &arguments);
    __builtin_va_end(arguments);
    give_up(why, 2.7);
}

SWITCH(second_switch, 320)

void give_up(const char *why, double how_much)
{
    use((long)how_much, (void *)why);
    exit(1);
}
