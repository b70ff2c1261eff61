/*
 * A JIT that buffers its log until it exits, as CPython does. Its one function calls spin().
 * Usage: buffering_jit (dump | map | map-at-exit) [linger]
 * With "linger" a child does the work, and then outlives the command until its input ends.
 */
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define APART __attribute__((noinline))

/* sub $24,%rsp; call *%rdi; add $24,%rsp; ret. Only its table says how to leave it. */
static const char frameless[] = "\x48\x83\xec\x18\xff\xd7\x48\x83\xc4\x18\xc3";
/* clang-format off */
static const uint8_t eh_frame[] = {
    20, 0, 0, 0, 0, 0, 0, 0, 1, 'z', 'R', 0, 1, 0x78, 16, 1, 0x1b, 0x0c, 7, 8, 0x90, 1, 0, 0,
    20, 0, 0, 0, 28, 0, 0, 0, 0xd0, 0xff, 0xff, 0xff, 11, 0, 0, 0, 0, 0x44, 0x0e, 32, 0x46, 0x0e, 8, 0,
    0, 0, 0, 0,
};
/* clang-format on */
/* With a frame pointer, it counts down from 2^20 and then makes the call. */
static const char framed[] = "\x55\x48\x89\xe5\xb9\0\0\x10\0\xff\xc9\x75\xfc\xff\xd7\x5d\xc3";

APART static void spin(void)
{
    for (volatile int i = 0; i < 200000;)
        i++;
}

static void begin_record(FILE *log, uint64_t type, uint64_t size)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    uint64_t nanoseconds = (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
    fwrite((uint64_t[]){type | (16 + size) << 32, nanoseconds}, 8, 2, log);
}

static FILE *write_dump(uintptr_t start)
{
    char name[32];
    snprintf(name, sizeof name, "jit-%d.dump", getpid());
    FILE *log = fopen(name, "w+");
    if (mmap(NULL, 4096, PROT_READ | PROT_EXEC, MAP_PRIVATE, fileno(log), 0) == MAP_FAILED)
        _exit(1);
    fwrite((uint32_t[10]){0x4a695444, 1, 40, 62, 0, (uint32_t)getpid()}, 40, 1, log);
    begin_record(log, 4, 24 + sizeof eh_frame);
    fwrite((uint64_t[]){sizeof eh_frame, 0, 0}, 8, 3, log);
    fwrite(eh_frame, sizeof eh_frame, 1, log);
    begin_record(log, 0, 40 + sizeof "generated" + sizeof frameless - 1);
    fwrite((uint64_t[]){0, start, start, sizeof frameless - 1, 0}, 8, 5, log);
    fwrite("generated", sizeof "generated", 1, log);
    fwrite(frameless, sizeof frameless - 1, 1, log);
    return log;
}

static FILE *write_map(uintptr_t start)
{
    char name[32];
    snprintf(name, sizeof name, "/tmp/perf-%d.map", getpid());
    FILE *log = fopen(name, "w");
    fprintf(log, "%zx %zx generated\n", (size_t)start, sizeof framed);
    return log;
}

APART static void run(void *code)
{
    void (*generated)(void (*)(void));
    memcpy(&generated, &code, sizeof code);
    for (clock_t start = clock(); clock() - start < CLOCKS_PER_SEC / 4;)
        generated(spin);
}

int main(int argc, char **argv)
{
    int done[2];
    if (pipe(done) != 0)
        return 1;
    if (argc > 2 && fork()) {
        close(done[1]);
        return (int)read(done[0], &(char){0}, 1);
    }
    void *code =
        mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    int is_dump = strcmp(argv[1], "dump") == 0;
    memcpy(code, is_dump ? frameless : framed, is_dump ? sizeof frameless : sizeof framed);
    FILE *log = is_dump                       ? write_dump((uintptr_t)code)
                : strcmp(argv[1], "map") == 0 ? write_map((uintptr_t)code)
                                              : NULL;
    run(code);
    fprintf(stderr, "pid %d\n", getpid());
    close(done[1]);
    if (argc > 2)
        getchar();
    return fclose(log ? log : write_map((uintptr_t)code));
}
