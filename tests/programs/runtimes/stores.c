/*
 * stores [SEED]
 *
 * Embeds two modules that wasm2c compiled from guest.wat, each instantiated in two stores. With no
 * seed, it runs A, B, A and prints the stacks. With one, threads run random calls and traps, and
 * check each kind of backtrace against a shadow stack.
 */
#define _GNU_SOURCE 1 /* NOLINT(bugprone-reserved-identifier) */
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>
#include <unspool/guest.h>
#include <wasm-rt.h>

enum {
    MOST_FRAMES = 256,
    MOST_CROSSINGS = 6,
    THREAD_COUNT = 3,
    RUNS = 300,
    WASM_PAGE = 65536,
};

enum ending {
    RETURNS,
    TRAPS,
    FAULTS,
    SPINS,
    ENDING_COUNT
};

/* What wasm2c generates for each module, whose code is linked into a section of its own. */
struct instance {
    void *host;
    wasm_rt_memory_t memory;
};
#define DECLARE_MODULE(name)                                    \
    void Z_##name##_init_module(void);                          \
    void Z_##name##_instantiate(struct instance *, void *host); \
    void Z_##name##Z_run(struct instance *, uint32_t path);     \
    extern const char name##_start[] __asm__("__start_" #name), \
        name##_end[] __asm__("__stop_" #name)
DECLARE_MODULE(alpha);
DECLARE_MODULE(beta);

struct store {
    struct instance instances[2];
};

struct call {
    size_t store, module;
    uint32_t path;
};

static unspool_range modules[2];
static atomic_uint check_count;

static _Thread_local struct thread {
    struct store stores[2];
    struct {
        struct call call;
        const char *name;
    } shadow[MOST_FRAMES];
    size_t depth, crossings;
    sigjmp_buf *catcher;
    uint64_t seed; /* 0 for the fixed run. */
    timer_t timer;
} thread;

static size_t random_below(size_t limit)
{
    thread.seed = thread.seed * 6364136223846793005U + 1442695040888963407U;
    return (size_t)((thread.seed >> 24) % limit);
}

static void require(bool condition, const char *what)
{
    if (!condition) {
        fprintf(stderr, "wrong: %s\n", what);
        _Exit(1);
    }
}

static const char *name_of(const unspool_frame *frame)
{
    unspool_source_info info;
    unspool_self_symbolize(frame, UNSPOOL_WANT_SYMBOL, NULL, 0, &info);
    return info.symbol ? info.symbol : "?";
}

/* ---- Checking ---- */

static void check(void *context, const struct store *owner, const unspool_range *chosen,
                  size_t chosen_count)
{
    unspool_frame frames[MOST_FRAMES], plain[MOST_FRAMES];
    unspool_end end;
    unspool_guest_options options = {sizeof options, owner, chosen, chosen_count};
    size_t count = unspool_guest_backtrace(context, &options, frames, MOST_FRAMES, &end), at = 0;
    require(end == UNSPOOL_END_ROOT, "the end");
    require(owner || unspool_backtrace(context, plain, MOST_FRAMES, NULL) == count,
            "the number of frames");
    for (size_t i = 1; !owner && i < count; i++)
        require(frames[i].address == plain[i].address, "the order of all frames");

    for (size_t level = thread.depth; level--;) {
        struct call call = thread.shadow[level].call;
        const struct store *store = &thread.stores[call.store];
        if ((owner && store != owner) || (chosen_count == 1 && chosen != &modules[call.module]))
            continue;
        while (!owner && at < count && !frames[at].tag)
            at++;
        require(at < count && frames[at].tag == store, "an owner");
        require(frames[at].address - modules[call.module].start <=
                    modules[call.module].end - modules[call.module].start,
                "a module");
        require(strcmp(name_of(&frames[at++]), thread.shadow[level].name) == 0, "a function");
    }
    for (; at < count; at++)
        require(!owner && !frames[at].tag, "a frame too many");
    check_count++;
}

/* The runtime's helpers are called with no mark, and only the modules' ranges tell them apart. */
static void check_all(void *context, bool is_in_helper)
{
    const struct store *owners[] = {NULL, &thread.stores[0], &thread.stores[1]};
    for (size_t i = 0; i < 3; i++) {
        check(context, owners[i], modules, 2);
        check(context, owners[i], &modules[random_below(2)], 1);
        if (!is_in_helper)
            check(context, owners[i], NULL, 0);
    }
}

static void print_stack(const struct store *owner)
{
    unspool_frame frames[MOST_FRAMES];
    unspool_guest_options options = {sizeof options, owner, NULL, 0};
    size_t count = unspool_guest_backtrace(NULL, &options, frames, MOST_FRAMES, NULL);
    for (size_t i = 0; i < count; i++)
        printf("%s%s ",
               !frames[i].tag                   ? ""
               : frames[i].tag == thread.stores ? "A:"
                                                : "B:",
               name_of(&frames[i]));
    putchar('\n');
}

/* ---- The embedder ---- */

static bool enter(void *argument)
{
    const struct call *call = argument;
    (call->module ? Z_betaZ_run : Z_alphaZ_run)(&thread.stores[call->store].instances[call->module],
                                                call->path);
    return true;
}

static void expect(struct call call, const char *name)
{
    thread.shadow[thread.depth].call = call;
    thread.shadow[thread.depth++].name = name;
}

/* Unless it catches traps, they skip this crossing too. Nothing tells unspool of either. */
static void call_guest(struct call call, bool catches)
{
    size_t depth = thread.depth, crossings = thread.crossings++;
    expect(call, call.module ? "Z_betaZ_run" : "Z_alphaZ_run");
    expect(call, "w2c_left");
    for (uint32_t path = call.path; path != 1; path >>= 1) {
        if (path & 1)
            expect(call, "w2c_right");
        expect(call, "w2c_left");
    }
    expect(call, "w2c_act");

    sigjmp_buf catcher, *outer = thread.catcher;
    thread.catcher = catches ? &catcher : outer;
    if (!sigsetjmp(catcher, 1))
        unspool_call_guest(&thread.stores[call.store], enter, &call);
    thread.catcher = outer;
    thread.depth = depth;
    thread.crossings = crossings;
}

static void call_random_guest(bool catches)
{
    call_guest((struct call){random_below(2), random_below(2), 1 + (uint32_t)random_below(31)},
               catches);
}

static bool act_in_host(void *ending)
{
    if (!thread.seed && thread.crossings < 3) {
        call_guest((struct call){thread.crossings % 2, 0, 1 + (uint32_t)thread.crossings}, false);
    } else if (!thread.seed) {
        print_stack(&thread.stores[0]);
        print_stack(&thread.stores[1]);
        print_stack(NULL);
    } else {
        while (thread.crossings < MOST_CROSSINGS && random_below(2))
            call_random_guest(random_below(2));
        check_all(NULL, false);
        *(enum ending *)ending = (enum ending)random_below(ENDING_COUNT);
    }
    return true;
}

uint32_t Z_hostZ_next(__attribute__((unused)) void *host)
{
    enum ending ending = RETURNS;
    unspool_call_host(act_in_host, &ending);
    if (ending == SPINS)
        timer_settime(thread.timer, 0, &(struct itimerspec){.it_value.tv_nsec = 50000}, NULL);
    return ending;
}

static void on_signal(int number, __attribute__((unused)) siginfo_t *details, void *context)
{
    struct call call = thread.shadow[thread.depth - 1].call;
    uint8_t *is_spinning = thread.stores[call.store].instances[call.module].memory.data;
    if (number == SIGPROF && !*is_spinning) {
        timer_settime(thread.timer, 0, &(struct itimerspec){.it_value.tv_nsec = 200000}, NULL);
        return;
    }
    check_all(context, false);
    check_all(NULL, false);
    *is_spinning = false;
    if (number == SIGSEGV)
        siglongjmp(*thread.catcher, 1);
}

/* ---- The runtime that wasm2c's code needs. The stock one has a single thread. ---- */

void wasm_rt_trap(__attribute__((unused)) wasm_rt_trap_t trap)
{
    check_all(NULL, true);
    siglongjmp(*thread.catcher, 1);
}

void wasm_rt_allocate_memory(wasm_rt_memory_t *memory, uint32_t pages, uint32_t most_pages)
{
    *memory =
        (wasm_rt_memory_t){mmap(NULL, 4 * WASM_PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
                           pages, most_pages, pages * WASM_PAGE};
    mprotect(memory->data, memory->size, PROT_READ | PROT_WRITE);
}

void wasm_rt_free_memory(wasm_rt_memory_t *memory)
{
    munmap(memory->data, 4 * WASM_PAGE);
}

bool wasm_rt_is_initialized(void)
{
    return true;
}

uint32_t wasm_rt_register_func_type(uint32_t parameters, uint32_t results, ...)
{
    return parameters * 2 + results;
}

static void *run_thread(void *seed)
{
    thread.seed = *(uint64_t *)seed;
    for (size_t i = 0; i < 2; i++) {
        Z_alpha_instantiate(&thread.stores[i].instances[0], NULL);
        Z_beta_instantiate(&thread.stores[i].instances[1], NULL);
    }
    if (!thread.seed) {
        call_guest((struct call){0, 0, 1}, true);
        return NULL;
    }
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGPROF};
    event._sigev_un._tid = gettid();
    require(timer_create(CLOCK_MONOTONIC, &event, &thread.timer) == 0, "the timer");
    for (size_t i = 0; i < RUNS; i++) {
        call_random_guest(true);
        check_all(NULL, false);
    }
    return NULL;
}

int main(int argc, char **argv)
{
    modules[0] = (unspool_range){(uintptr_t)alpha_start, (uintptr_t)alpha_end};
    modules[1] = (unspool_range){(uintptr_t)beta_start, (uintptr_t)beta_end};
    require(unspool_self_open(NULL, NULL), "the set-up");
    Z_alpha_init_module();
    Z_beta_init_module();
    struct sigaction action = {.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO};
    sigaction(SIGSEGV, &action, NULL);
    sigaction(SIGPROF, &action, NULL);

    pthread_t threads[THREAD_COUNT];
    uint64_t seeds[THREAD_COUNT];
    size_t count = argc > 1 ? THREAD_COUNT : 1;
    for (size_t i = 0; i < count; i++) {
        seeds[i] = argc > 1 ? strtoul(argv[1], NULL, 10) * THREAD_COUNT + i : 0;
        pthread_create(&threads[i], NULL, run_thread, &seeds[i]);
    }
    for (size_t i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
    printf("%u\n", check_count);
    return 0;
}
