/*
 * page_faulter DESCRIPTOR
 *
 * Reads numbers, and causes just so many page faults in touch_pages() for each. Between them it is
 * idle. It writes "done" to the descriptor after each, and "end" at the end of its input.
 */
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static void touch_pages(char *start, const char *end, size_t page_size)
{
    for (; start < end; start += page_size)
        *start = 1;
}

/* This may fault on its code and its stack, under another caller. */
static void warm_up(void)
{
    char byte;
    touch_pages(&byte, &byte + 1, 1);
}

static void obey(size_t count)
{
    size_t page_size = (size_t)getpagesize(), size = count * page_size;
    char *pages =
        mmap(NULL, size + page_size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    madvise(pages, size + page_size, MADV_NOHUGEPAGE);
    warm_up();
    touch_pages(pages, pages + size, page_size);
}

int main(__attribute__((unused)) int argc, char **argv)
{
    int answers = (int)strtol(argv[1], NULL, 10);
    for (char line[32]; fgets(line, sizeof line, stdin);) {
        obey(strtoul(line, NULL, 10));
        dprintf(answers, "done\n");
    }
    dprintf(answers, "end\n");
}
