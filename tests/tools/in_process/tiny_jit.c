/*
 * tiny_jit step      Registers random programs, and checks a backtrace at every instruction.
 * tiny_jit log WAY   Runs slowly enough to be recorded, and logs its code to ./jit-PID.dump. WAY is
 *                    "reuse", "move", "mprotect" or "memfd".
 * tiny_jit map       The same, but in a perf map; it then waits for its input to end.
 * tiny_jit overlay   Runs its own code from anonymous memory.
 */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#include "shadow.h"
#include "tiny_compiler.h"

enum {
    FUNCTION_COUNT = 12,
    PROGRAM_COUNT = 40,
    PAGE = 4096,
    TRAP_FLAG = 0x100,
    LONG_LOOP = 100 * 1000 * 1000,
};

static struct compiled functions[FUNCTION_COUNT];

static compiled_fn *install(const struct compiled *function, void *place)
{
    compiled_fn *entry;
    memcpy(place, function->code, function->size);
    memcpy(&entry, &place, sizeof entry);
    return entry;
}

/* ---- Stepping ---- */

static compiled_fn *called_by_native;
static unsigned long steps, steps_in_jit, faults;
static uint8_t *arena;
static greg_t last_pc, last_sp;

static size_t random_below(size_t limit)
{
    static uint64_t seed = 1;
    seed = seed * 6364136223846793005U + 1442695040888963407U;
    return (size_t)((seed >> 24) % limit);
}

static NOT_INLINED void native(long argument)
{
    volatile long kept = argument;
    called_by_native(kept);
    kept = 0;
}

static __attribute__((no_sanitize("address"))) void
on_step(UNUSED int number, UNUSED siginfo_t *details, void *context)
{
    const greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    greg_t pc = registers[REG_RIP], sp = registers[REG_RSP];
    const char *top = *(const char **)sp; /* NOLINT(performance-no-int-to-ptr) */
    if (sp == last_sp - 8 && (uint64_t)((greg_t)top - last_pc) < 8 && (uint64_t)(pc - last_pc) >= 8)
        shadow_push(top);
    else if (sp == last_sp + 8 && (uint64_t)pc == shadow.addresses[shadow.depth - 1])
        LEAVE();
    last_pc = pc;
    last_sp = sp;

    unspool_frame frames[MOST_FRAMES];
    unspool_end end;
    size_t count = unspool_backtrace(context, frames, MOST_FRAMES, &end);
    steps++;
    steps_in_jit += (uint64_t)(pc - (greg_t)arena) < FUNCTION_COUNT * FUNCTION_ROOM;
    faults += frames_above_shadow(frames, count, end) != 1 || frames[0].address != (uint64_t)pc;
}

static void toggle_stepping(UNUSED int number, UNUSED siginfo_t *details, void *context)
{
    ((ucontext_t *)context)->uc_mcontext.gregs[REG_EFL] ^= TRAP_FLAG;
    ((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP] += 2;
}

static NOT_INLINED void step_through(compiled_fn *entry, long argument)
{
    shadow_begin();
    last_sp = 0;
    __asm__ volatile("ud2; nop" ::: "memory");
    entry(argument);
    __asm__ volatile("ud2" ::: "memory");
}

static bool find_rule(void *context, uint64_t offset, unspool_code_rule *rule)
{
    *rule = ((const struct compiled *)context)->rules[offset];
    return true;
}

/* Each program replaces the last one, at the same addresses. */
static compiled_fn *compile_random_program(void)
{
    compiled_fn *entries[FUNCTION_COUNT] = {0};
    for (size_t i = 0; i < FUNCTION_COUNT; i++) {
        struct source source = {(enum style)random_below(STYLE_COUNT),
                                (unsigned)random_below(4),
                                16 * (int32_t)random_below(300),
                                2,
                                {0}};
        source.push_count += source.style == STYLE_FRAME_POINTER;
        for (size_t call = 0; i && call < 2; call++)
            source.callees[call] =
                i > 3 && !random_below(4) ? native : entries[i - 1 - random_below(i < 3 ? i : 3)];
        struct compiled *function = &functions[i];
        compile(&source, function);
        entries[i] = install(function, arena + i * FUNCTION_ROOM);
        uint64_t start = (uintptr_t)entries[i];
        unspool_code range = {
            sizeof range,
            start,
            start + function->size,
            "compiled",
            .eh_frame = function->eh_frame,
            .eh_frame_size = source.style == STYLE_TABLE ? function->eh_frame_size : 0,
            .eh_frame_address = start + (function->size + 7) / 8 * 8,
            .find_rule = source.style == STYLE_CALLBACK ? find_rule : NULL,
            .context = function,
        };
        if (!unspool_self_add_code(&range, NULL))
            give_up("code cannot be added");
    }
    called_by_native = entries[3];
    return entries[FUNCTION_COUNT - 1];
}

static void step(void)
{
    unspool_self_open(NULL, NULL);
    sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = on_step, .sa_flags = SA_SIGINFO}, NULL);
    sigaction(SIGILL, &(struct sigaction){.sa_sigaction = toggle_stepping, .sa_flags = SA_SIGINFO},
              NULL);
    for (size_t i = 0; i < PROGRAM_COUNT; i++)
        step_through(compile_random_program(), (long)random_below(1 << 12));
    printf("%lu steps %lu in generated code %lu faults\n", steps, steps_in_jit, faults);
    unspool_self_close();
}

/* ---- Being recorded ---- */

static FILE *dump;

static void write_words(uint32_t type, size_t extra_size, const uint64_t *words, size_t count)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    uint64_t prefix[] = {type | (16 + 8 * count + extra_size) << 32,
                         (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec};
    fwrite(prefix, 8, 2, dump);
    fwrite(words, 8, count, dump);
}

static void open_dump(void)
{
    char name[32];
    snprintf(name, sizeof name, "jit-%d.dump", getpid());
    dump = fopen(name, "w+");
    uint32_t header[10] = {0x4a695444, 1, sizeof header, 62, 0, (uint32_t)getpid()};
    fwrite(header, sizeof header, 1, dump);
    fflush(dump);
    if (mmap(NULL, PAGE, PROT_READ | PROT_EXEC, MAP_PRIVATE, fileno(dump), 0) == MAP_FAILED)
        give_up("the jitdump cannot be mapped");
}

/* The loop is line 2 of its file, and the calls line 3. */
static void log_load(const struct compiled *function, uint64_t start, const char *name,
                     uint64_t index)
{
    write_words(2, 16 + 8 + 16 + 2, (uint64_t[]){start, 2}, 2);
    fwrite((uint64_t[]){start + function->loop_offset, 2}, 8, 2, dump);
    fwrite("toy.src", 8, 1, dump);
    fwrite((uint64_t[]){start + function->call_offset, 3}, 8, 2, dump);
    fwrite("\xff", 2, 1, dump);
    write_words(4, function->eh_frame_size, (uint64_t[]){function->eh_frame_size, 0, 0}, 3);
    fwrite(function->eh_frame, function->eh_frame_size, 1, dump);
    uint64_t ids = (uint64_t)getpid() * 0x100000001;
    write_words(0, strlen(name) + 1 + function->size,
                (uint64_t[]){ids, start, start, function->size, index}, 5);
    fwrite(name, strlen(name) + 1, 1, dump);
    fwrite(function->code, function->size, 1, dump);
    fflush(dump);
}

static NOT_INLINED void run(compiled_fn *entry)
{
    entry(1);
    __asm__ volatile("");
}

/* "outer" calls native(), which calls "first", and later "second" at the same address. */
static void run_logged(const char *way)
{
    uint8_t *runs_at = arena;
    if (strcmp(way, "memfd") == 0) {
        int file = memfd_create("code", 0);
        if (ftruncate(file, 2 * PAGE) != 0)
            give_up("there is no memfd");
        arena = mmap(NULL, 2 * PAGE, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
        runs_at = mmap(NULL, 2 * PAGE, PROT_READ | PROT_EXEC, MAP_SHARED, file, 0);
    }
    open_dump();
    compile(&(struct source){STYLE_TABLE, 2, 32, 1, {native}}, &functions[0]);
    install(&functions[0], arena);
    log_load(&functions[0], (uintptr_t)runs_at, "outer", 0);
    for (uint64_t i = 1; i <= 2; i++) {
        uint8_t *inner = runs_at + FUNCTION_ROOM;
        compile(&(struct source){STYLE_TABLE, (unsigned)i, 64 * (int32_t)i, LONG_LOOP, {0}},
                &functions[i]);
        install(&functions[i], arena + FUNCTION_ROOM);
        log_load(&functions[i], (uintptr_t)inner, i == 1 ? "first" : "second", i);
        if (strcmp(way, "move") == 0) {
            install(&functions[i], inner + PAGE);
            uint64_t from = (uintptr_t)inner, to = (uintptr_t)(inner += PAGE);
            write_words(1, 0, (uint64_t[]){0, to, from, to, functions[i].size, i}, 6);
        } else if (strcmp(way, "mprotect") == 0) {
            mprotect(arena, 2 * PAGE, PROT_READ | PROT_WRITE);
            mprotect(arena, 2 * PAGE, PROT_READ | PROT_WRITE | PROT_EXEC);
        }
        compiled_fn *outer;
        memcpy(&outer, &runs_at, sizeof outer);
        memcpy(&called_by_native, &inner, sizeof inner);
        run(outer);
    }
    fclose(dump);
}

static void run_mapped(void)
{
    char name[32];
    snprintf(name, sizeof name, "/tmp/perf-%d.map", getpid());
    FILE *map = fopen(name, "w");
    compile(&(struct source){STYLE_FRAME_POINTER, 1, 0, LONG_LOOP, {0}}, &functions[0]);
    fprintf(map, "%p %zx mapped\n", (void *)arena, functions[0].size);
    fclose(map);
    run(install(&functions[0], arena));
    printf("%s\n", name);
    fflush(stdout);
    while (getchar() != EOF)
        continue;
}

static NOT_INLINED void spin(void)
{
    for (volatile int i = 0; i < LONG_LOOP / 2;)
        i++;
}

/* Generated code does it, as the code that is being replaced cannot run meanwhile. */
static NOT_INLINED void run_from_copy(void)
{
    /* mmap(rdi, rsi, RWX, fixed and anonymous), then copy rsi bytes from rdx to it. */
    static const char code[] =
        "\x52\xba\x07\0\0\0\x41\xba\x32\0\0\0\x49\x83\xc8\xff\x4d\x31\xc9\xb8\x09\0\0\0\x0f\x05"
        "\x48\x89\xf1\x5e\xf3\xa4\xc3";
    uint8_t *page =
        (uint8_t *)((uintptr_t)spin / PAGE * PAGE); /* NOLINT(performance-no-int-to-ptr) */
    void (*replace)(void *, size_t, const void *);
    memcpy(arena, code, sizeof code);
    memcpy(arena + PAGE, page, PAGE);
    memcpy(&replace, &arena, sizeof replace);
    replace(page, PAGE, arena + PAGE);
    spin();
    __asm__ volatile("");
}

int main(int argc, char **argv)
{
    arena = map_code(2 * PAGE);
    if (argc == 3)
        run_logged(argv[2]);
    else if (argc == 2 && strcmp(argv[1], "step") == 0)
        step();
    else if (argc == 2 && strcmp(argv[1], "map") == 0)
        run_mapped();
    else
        run_from_copy();
    return 0;
}
