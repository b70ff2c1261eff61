/* The program that scripts/demo records. It sorts numbers, and counts the primes among them. */
#include <stdio.h>
#include <stdlib.h>

enum {
    COUNT = 300000,
};

static int compare(const void *a, const void *b)
{
    return *(const int *)a - *(const int *)b;
}

static int is_prime(int number)
{
    for (int divisor = 2; divisor * divisor <= number; divisor++) {
        if (number % divisor == 0)
            return 0;
    }
    return number > 1;
}

__attribute__((noinline)) static int count_primes(const int *numbers)
{
    int count = 0;
    for (int i = 0; i < COUNT; i++)
        count += is_prime(numbers[i]);
    return count;
}

__attribute__((noinline)) static int median(int *numbers)
{
    qsort(numbers, COUNT, sizeof *numbers, compare);
    return numbers[COUNT / 2];
}

int main(void)
{
    static int numbers[COUNT];
    for (unsigned round = 1; round <= 4; round++) {
        for (unsigned i = 0; i < COUNT; i++)
            numbers[i] = (int)((i + round) * 2654435761U % 10000019);
        printf("median %d, %d primes\n", median(numbers), count_primes(numbers));
    }
    return 0;
}
