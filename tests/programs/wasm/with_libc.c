/* Brings in much of the C library, and with it much DWARF for code that the linker drops. */
#include <stdio.h>
#include <stdlib.h>

static int compare(const void *one, const void *other)
{
    return *(const int *)one - *(const int *)other;
}

int main(int argc, char **argv)
{
    int *numbers = calloc((size_t)argc, sizeof *numbers);
    for (int i = 0; numbers && i < argc; i++)
        numbers[i] = (int)strtol(argv[i], NULL, 0);
    if (numbers) {
        qsort(numbers, (size_t)argc, sizeof *numbers, compare);
        printf("%d %g\n", numbers[0], 1.0 / argc);
    }
    free(numbers);
    return 0;
}
