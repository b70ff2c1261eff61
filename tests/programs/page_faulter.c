/*
 * page_faulter DESCRIPTOR
 *
 * Reads numbers, and causes just so many page faults in touch_pages() for each. Between them it is
 * idle. It writes "done" to the descriptor after each, and "end" at the end of its input.
 *
 * After the faults, a line with "jit" starts a jitdump that stays in its buffer, and one with
 * "flush" writes that out.
 */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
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

static void start_jitdump(void)
{
    static unsigned count;
    char name[32];
    snprintf(name, sizeof name, "jit-%u.dump", ++count);
    FILE *log = fopen(name, "w+");
    if (!log || mmap(NULL, 1, PROT_READ | PROT_EXEC, MAP_PRIVATE, fileno(log), 0) == MAP_FAILED)
        exit(1);
    fwrite((uint32_t[10]){0x4a695444, 1, 40, 62, 0, (uint32_t)getpid()}, 40, 1, log);

    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    uint64_t time = (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
    /* One function, of 8 bytes of code at 0x1000, named "f". */
    const uint64_t load[] = {UINT64_C(72) << 32, time, 0, 0x1000, 0x1000, 8, 0, 'f', 0};
    fwrite(load, sizeof load, 1, log);
}

int main(__attribute__((unused)) int argc, char **argv)
{
    int answers = (int)strtol(argv[1], NULL, 10);
    for (char line[32]; fgets(line, sizeof line, stdin);) {
        obey(strtoul(line, NULL, 10));
        if (strstr(line, "jit"))
            start_jitdump();
        if (strstr(line, "flush"))
            fflush(NULL);
        dprintf(answers, "done\n");
    }
    dprintf(answers, "end\n");
}
