/*
 * backtraces warm | first unspool | first glibc | ranges COUNT (table | frame-pointer) | marks
 *
 * Times backtraces inside a process, and prints nanoseconds. It is linked with a file of generated
 * functions, each of which calls the next one on a path.
 */
#include <execinfo.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unspool/guest.h>

enum {
    STACK_COUNT = 4096,
    LEAST_DEPTH = 16,
    MOST_DEPTH = 48,
    MOST_FRAMES = 128,
    ROUNDS = 21,
    RANGE_SIZE = 32,
};

/* libunwind's, which is linked only where it is measured: it replaces glibc's backtrace() too. */
__attribute__((weak)) int unw_backtrace(void **addresses, int capacity);

struct hop;
typedef int hop_fn(const struct hop *next);
struct hop {
    hop_fn *call;
};
extern hop_fn *const functions[];
extern const size_t function_count;

typedef size_t walk_fn(void);

static struct hop paths[STACK_COUNT][MOST_DEPTH + 1];
static size_t order[STACK_COUNT];
static unspool_frame frames[MOST_FRAMES];
static void *addresses[MOST_FRAMES];
static walk_fn *walk;
static double spent;
static size_t frame_count;

static size_t random_below(size_t limit)
{
    static uint64_t seed = 1;
    seed = seed * 6364136223846793005U + 1442695040888963407U;
    return (size_t)((seed >> 32) * limit >> 32);
}

static double now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec * 1e9 + (double)time.tv_nsec;
}

static size_t by_nothing(void)
{
    return 0;
}

static size_t by_unspool(void)
{
    unspool_end end;
    size_t count = unspool_backtrace(NULL, frames, MOST_FRAMES, &end);
    if (end != UNSPOOL_END_ROOT)
        abort();
    return count;
}

static size_t by_opening_unspool(void)
{
    return unspool_self_open(NULL, NULL) ? by_unspool() : 0;
}

static size_t by_libunwind(void)
{
    volatile int count = unw_backtrace(addresses, MOST_FRAMES);
    return (size_t)count;
}

static size_t by_glibc(void)
{
    volatile int count = backtrace(addresses, MOST_FRAMES);
    return (size_t)count;
}

static int leaf(__attribute__((unused)) const struct hop *next)
{
    double start = now();
    frame_count += walk();
    spent += now() - start;
    return 0;
}

static void make_paths(hop_fn *const *choices, size_t count)
{
    for (size_t i = 0; i < STACK_COUNT; i++) {
        size_t depth = LEAST_DEPTH + random_below(MOST_DEPTH - LEAST_DEPTH + 1);
        for (size_t level = 0; level < depth; level++)
            paths[i][level].call = choices[random_below(count)];
        paths[i][depth].call = leaf;
        order[i] = i;
    }
}

static double time_round(walk_fn *how)
{
    for (size_t i = STACK_COUNT; i > 1; i--) {
        size_t other = random_below(i), last = order[i - 1];
        order[i - 1] = order[other];
        order[other] = last;
    }
    walk = how;
    spent = 0;
    frame_count = 0;
    for (size_t i = 0; i < STACK_COUNT; i++)
        paths[order[i]][0].call(&paths[order[i]][1]);
    return spent;
}

static int compare(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* The walkers take turns. Each has a round to warm the processor's caches, and then a timed one. */
static void print_warm_times(walk_fn *const *walkers, size_t count)
{
    double times[2][ROUNDS];
    size_t counts[2];
    for (size_t round = 0; round < ROUNDS; round++) {
        double clock = time_round(by_nothing);
        for (size_t i = 0; i < count; i++) {
            time_round(walkers[i]);
            times[i][round] = time_round(walkers[i]) - clock;
            counts[i] = frame_count;
        }
    }
    for (size_t i = 0; i < count; i++) {
        qsort(times[i], ROUNDS, sizeof(double), compare);
        printf("%f %zu\n", times[i][ROUNDS / 2] / (double)counts[i], counts[i]);
    }
}

static bool find_rule(__attribute__((unused)) void *context,
                      __attribute__((unused)) uint64_t offset, unspool_code_rule *rule)
{
    rule->cfa_register = UNSPOOL_X86_64_RSP;
    rule->cfa_offset = 16;
    rule->saved[UNSPOOL_X86_64_RIP] = -8;
    rule->saved[UNSPOOL_X86_64_RBP] = -16;
    return true;
}

/* The stacks run through up to a thousand of the ranges, chosen at random. */
static void time_ranges(size_t count, bool has_rules)
{
    /* push rbp; mov rbp, rsp; mov rax, [rdi]; add rdi, 8; call rax; pop rbp; ret */
    static const char body[] = "\x55\x48\x89\xe5\x48\x8b\x07\x48\x83\xc7\x08\xff\xd0\x5d\xc3";
    static hop_fn *used[1000];
    char *code = mmap(NULL, count * RANGE_SIZE, PROT_READ | PROT_WRITE | PROT_EXEC,
                      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (size_t i = 0; i < count; i++)
        memcpy(code + i * RANGE_SIZE, body, sizeof body);
    double start = now();
    for (size_t i = 0; i < count; i++) {
        uint64_t address = (uintptr_t)code + i * RANGE_SIZE;
        unspool_code range = {sizeof range, address, address + RANGE_SIZE, "made",
                              .find_rule = has_rules ? find_rule : NULL};
        if (!unspool_self_add_code(&range, NULL))
            abort();
    }
    printf("%f\n", (now() - start) / (double)count);
    for (size_t i = 0; i < sizeof used / sizeof *used; i++)
        used[i] = (hop_fn *)(code + random_below(count) * RANGE_SIZE);
    make_paths(used, sizeof used / sizeof *used);
    print_warm_times((walk_fn *[]){by_unspool}, 1);
}

static bool do_nothing(__attribute__((unused)) void *argument)
{
    return true;
}

static bool call_host(void *argument)
{
    return unspool_call_host(do_nothing, argument);
}

static void time_marks(void)
{
    enum {
        CALLS = 50 * 1000 * 1000
    };
    double start = now();
    for (int i = 0; i < CALLS; i++)
        unspool_call_guest(&start, call_host, NULL);
    printf("%f\n", (now() - start) / CALLS / 2);
}

int main(int argc, char **argv)
{
    make_paths(functions, function_count);
    if (argc == 3) {
        walk = strcmp(argv[2], "glibc") == 0 ? by_glibc : by_opening_unspool;
        now();
        paths[0][0].call(&paths[0][1]);
        printf("%f %zu\n", spent, frame_count);
    } else if (argc < 2 || !unspool_self_open(NULL, NULL)) {
        return 1;
    } else if (argc == 4) {
        time_ranges(strtoul(argv[2], NULL, 10), strcmp(argv[3], "table") == 0);
    } else if (strcmp(argv[1], "marks") == 0) {
        time_marks();
    } else {
        print_warm_times((walk_fn *[]){by_unspool, by_libunwind}, unw_backtrace ? 2 : 1);
    }
    return 0;
}
