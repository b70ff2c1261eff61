/* Keeps 2 MiB to the end, and for a while holds 6 MiB more. */
#include <stdlib.h>
#include <unistd.h>

enum {
    MEBIBYTE = 1 << 20,
    PAUSE_MICROSECONDS = 10000,
};

static void *volatile block;

static void keep(void)
{
    block = malloc((size_t)2 * MEBIBYTE);
}

static void borrow(void)
{
    for (int turn = 0; turn < 2; turn++) {
        void *volatile borrowed = malloc((size_t)6 * MEBIBYTE);
        usleep(PAUSE_MICROSECONDS);
        free(borrowed);
    }
}

int main(void)
{
    keep();
    borrow();
    return 0;
}
