/* Every common shape of frame and call, between two breakpoints. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define APART __attribute__((noinline))

static volatile int sink;

APART static int leaf(int number)
{
    return sink = number * 3;
}

APART static int with_array(int number)
{
    volatile int array[40];
    array[number] = leaf(number);
    return array[number] + leaf(number + 1);
}

APART static int with_alloca(int number)
{
    volatile char *bytes = __builtin_alloca((size_t)number * 8);
    bytes[1] = (char)with_array(number);
    return bytes[1];
}

APART static int with_tail_call(int number)
{
    sink = number;
    return with_array(number + 1);
}

APART static int recursive(int depth) /* NOLINT(misc-no-recursion) */
{
    sink = depth ? recursive(depth - 1) : with_alloca(sink % 2 + 2);
    return sink;
}

APART static int with_switch(int choice)
{
    switch (choice) {
    case 0:
        return leaf(1) + 1;
    case 1:
        return with_array(2) + 2;
    case 2:
        return with_tail_call(3);
    case 3:
        return recursive(3) + 4;
    case 4:
        return with_alloca(5) + 5;
    default:
        return 0;
    }
}

static int compare(const void *left, const void *right)
{
    return leaf(*(const int *)left) - leaf(*(const int *)right);
}

int main(void)
{
    static int (*volatile through_pointer)(int) = with_tail_call;
    int numbers[] = {3, 1, 2};
    char text[16];
    free(strdup(getenv("UNSET") ? "" : "the heap is set up"));
    __asm__ volatile("int3");
    for (int choice = 0; choice < 6 + (sink < 0); choice++)
        sink = with_switch(choice);
    sink = through_pointer(1);
    qsort(numbers, 3, sizeof *numbers, compare);
    sink = snprintf(text, sizeof text, "%d", sink);
    __asm__ volatile("int3");
    return 0;
}
