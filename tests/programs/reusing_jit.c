/*
 * A JIT that puts new code where old code was, and says so in its perf map. Each function runs
 * until the recording, which is the argument, has its name.
 */
#define _GNU_SOURCE 1 /* NOLINT(bugprone-reserved-identifier) */
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define APART __attribute__((noinline))

/* push %rbp; mov %rsp,%rbp; call *%rdi; pop %rbp; ret */
static const char calls_argument[] = "\x55\x48\x89\xe5\xff\xd7\x5d\xc3";
static const char *recording;
static FILE *map;

APART static void spin(void)
{
    for (volatile int i = 0; i < 5000000;)
        i++;
}

static int is_recorded(const char *name)
{
    static char bytes[16 << 20];
    FILE *file = fopen(recording, "rb");
    size_t size = file ? fread(bytes, 1, sizeof bytes, file) : 0;
    return file && !fclose(file) && memmem(bytes, size, name, strlen(name));
}

APART static void run(char *code, const char *name)
{
    void (*generated)(void (*)(void));
    memcpy(code, calls_argument, sizeof calls_argument);
    memcpy(&generated, &code, sizeof code);
    fprintf(map, "%zx %zx %s\n", (size_t)code, sizeof calls_argument, name);
    fflush(map);
    do
        generated(spin);
    while (!is_recorded(name));
}

APART static void early(char *code)
{
    run(code, "old_code");
}

APART static void late(char *code)
{
    run(code, "new_code");
}

int main(int argc, char **argv)
{
    char path[32];
    snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
    map = fopen(path, "w");
    recording = argv[argc - 1];
    char *code =
        mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    early(code);
    /* After these two, the recorder has begun to read the map since the old code last ran. */
    run(code + 64, "first_filler");
    run(code + 128, "second_filler");
    late(code);
    puts(path);
}
