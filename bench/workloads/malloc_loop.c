/* Nothing but malloc() and free(): so many rounds, of sizes from 16 up to the second argument. */
#include <stdlib.h>

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    size_t rounds = strtoul(argv[1], NULL, 10), largest = strtoul(argv[2], NULL, 10);
    for (size_t size = 16; rounds--; size = size < largest ? size + 16 : 16) {
        void *block = malloc(size);
        __asm__ volatile("" : : "r"(block) : "memory");
        free(block);
    }
    return 0;
}
