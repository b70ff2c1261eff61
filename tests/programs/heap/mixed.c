/*
 * Three stacks take turns to allocate blocks of mixed sizes. It prints what each allocated: the
 * bytes, the count, and the bytes that are live at the end and at the peak.
 */
#include <stdint.h>

#include "blocks.h"

enum {
    ROUNDS = 12000,
    TINY_IN_ROUND = 100,
};

struct totals {
    unsigned long long bytes, count;
};

static size_t random_below(size_t limit)
{
    static uint64_t state = 1;
    state = state * 6364136223846793005 + 1442695040888963407;
    return (size_t)(state >> 33) % limit;
}

static size_t mixed_size(struct totals *totals, unsigned most_bits)
{
    size_t size = random_below((size_t)16 << random_below(most_bits - 3));
    totals->bytes += size;
    totals->count++;
    return size;
}

static struct totals of_leaked, of_held, of_brief;

DEFINE_SITE(leaked, malloc(mixed_size(&of_leaked, 17)))
DEFINE_SITE(held, malloc(mixed_size(&of_held, 18)))
DEFINE_SITE(brief, malloc(mixed_size(&of_brief, 10)))

int main(void)
{
    static void *blocks[ROUNDS];
    for (size_t i = 0; i < ROUNDS; i++) {
        leaked();
        blocks[i] = held();
        for (size_t j = 0; j < TINY_IN_ROUND; j++)
            free(brief());
    }
    for (size_t i = 0; i < ROUNDS; i++)
        free(blocks[i]);
    printf("leaked %llu %llu %llu %llu\n", of_leaked.bytes, of_leaked.count, of_leaked.bytes,
           of_leaked.bytes);
    printf("held %llu %llu 0 %llu\n", of_held.bytes, of_held.count, of_held.bytes);
    printf("brief %llu %llu 0 0\n", of_brief.bytes, of_brief.count);
    return 0;
}
