#include "base/sort.h"

#include <stdlib.h>

#include "base/compiler.h"

enum {
    DIGIT_BITS = 10,
    DIGIT_VALUES = 1 << DIGIT_BITS,
    FEW_ITEMS = 48,
};

/* The usual sizes get a copy that the compiler can inline. */
static ALWAYS_INLINE void copy_item(char *to, const char *from, size_t item_size)
{
    if (item_size == 16)
        memcpy(to, from, 16);
    else if (item_size == 24)
        memcpy(to, from, 24);
    else if (item_size == 32)
        memcpy(to, from, 32);
    else if (item_size == 48)
        memcpy(to, from, 48);
    else
        memcpy(to, from, item_size);
}

static void insertion_sort(char *items, char *spare, size_t count, size_t item_size)
{
    for (size_t i = 1; i < count; i++) {
        size_t place = count_keys_up_to(items, i, item_size, key_of_item(items, i, item_size));
        copy_item(spare, items + i * item_size, item_size);
        memmove(items + (place + 1) * item_size, items + place * item_size,
                (i - place) * item_size);
        copy_item(items + place * item_size, spare, item_size);
    }
}

static void distribute(char *to, const char *from, size_t count, size_t item_size, unsigned shift)
{
    size_t next[DIGIT_VALUES] = {0};
    for (size_t i = 0; i < count; i++)
        next[key_of_item(from, i, item_size) >> shift & (DIGIT_VALUES - 1)]++;
    for (size_t digit = 0, total = 0; digit < DIGIT_VALUES; digit++) {
        total += next[digit];
        next[digit] = total - next[digit];
    }
    for (size_t i = 0; i < count; i++) {
        size_t place = next[key_of_item(from, i, item_size) >> shift & (DIGIT_VALUES - 1)]++;
        copy_item(to + place * item_size, from + i * item_size, item_size);
    }
}

/* Only the digits in which some keys differ need a pass. */
static void radix_sort(char *items, char *spare, size_t count, size_t item_size, uint64_t varying)
{
    char *from = items, *to = spare;
    while (varying) {
        unsigned shift = (unsigned)__builtin_ctzll(varying);
        distribute(to, from, count, item_size, shift);
        varying &= ~((uint64_t)(DIGIT_VALUES - 1) << shift);
        char *filled = to;
        to = from;
        from = filled;
    }
    if (from != items)
        memcpy(items, from, count * item_size);
}

bool us_sort_by_key(void *items, size_t count, size_t item_size)
{
    uint64_t varying = 0;
    bool sorted = true;
    for (size_t i = 1; i < count; i++) {
        uint64_t previous = key_of_item(items, i - 1, item_size);
        uint64_t key = key_of_item(items, i, item_size);
        varying |= previous ^ key;
        sorted &= previous <= key;
    }
    if (sorted)
        return true;

    char *spare = malloc(count * item_size);
    if (!spare)
        return false;
    if (count <= FEW_ITEMS)
        insertion_sort(items, spare, count, item_size);
    else
        radix_sort(items, spare, count, item_size, varying);
    free(spare);
    return true;
}
