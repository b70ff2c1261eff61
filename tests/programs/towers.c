/* Stacks of 13 KB that work at each level. Two of the three differ only near their root. */
#include "spin.h"

static void work(void)
{
    FOR_SECONDS(0.008)
    SPIN(100000);
}

static void bottom(void)
{
    work();
}

static void shared_bottom(void)
{
    bottom();
}

#define DEFINE_TOWER(name, last)            \
    static void name(int levels)            \
    {                                       \
        volatile char frame[1000];          \
        frame[0] = 0;                       \
        work();                             \
        levels ? name(levels - 1) : last(); \
        frame[0]++;                         \
    }
DEFINE_TOWER(descend, bottom)
DEFINE_TOWER(descend_shared, shared_bottom)

static void alone(void)
{
    descend(12);
}

static void left(void)
{
    descend_shared(12);
}

static void right(void)
{
    descend_shared(12);
}

/* A sample during the first fault on a page of the stack would have no copy. */
static void touch_stack(void)
{
    volatile char pages[1 << 16];
    for (size_t i = 0; i < sizeof pages; i++)
        pages[i] = 0;
}

int main(void)
{
    touch_stack();
    alone();
    left();
    right();
    return 0;
}
