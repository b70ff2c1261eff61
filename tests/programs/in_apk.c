/*
 * With -DLIBRARY, a library that needs no relocation. Without, a program that runs it from inside
 * an archive, as Android's loader would: in_apk ARCHIVE LIBRARY_OFFSET FUNCTION_OFFSET
 */
#ifdef LIBRARY

__asm__(".section .note.android.ident, \"a\", %note\n"
        ".long 8, 4, 1\n.asciz \"Android\"\n.long 29\n.text");

__attribute__((noinline)) static unsigned leaf(void)
{
    volatile unsigned sum = 0;
    for (unsigned round = 0; round < 1000000; round++)
        sum += round;
    return sum;
}

__attribute__((noinline)) static unsigned inner(void)
{
    return leaf() * leaf();
}

__attribute__((visibility("protected"))) unsigned work(void)
{
    return inner() + 1;
}

/* Where bionic begins a thread. */
unsigned start_thread(void) __asm__("__start_thread");
unsigned start_thread(void)
{
    return work() + 1;
}

#else
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "spin.h"

int main(int argc, char **argv)
{
    if (argc != 4)
        return 2;
    char *code = mmap(NULL, 1 << 13, PROT_READ | PROT_EXEC, MAP_PRIVATE, open(argv[1], O_RDONLY),
                      strtol(argv[2], NULL, 10));
    unsigned (*function)(void);
    *(void **)&function = code + strtol(argv[3], NULL, 10);
    FOR_SECONDS(0.2) sink += function();
    return 0;
}
#endif
