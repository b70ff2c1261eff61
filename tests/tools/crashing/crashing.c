/*
 * usage: crashing SCENE [OPTION...]
 * Installs the crash handler, unless an option says not to, and crashes as the scene says.
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <malloc.h>
#include <pthread.h>
#include <semaphore.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <threads.h>
#include <unistd.h>

#include <unspool/backtrace.h>

#if defined(__clang__)
#define FRAME static __attribute__((noinline))
#else
#define FRAME static __attribute__((noipa))
#endif

enum {
    PAGE = 4096,
    SMALL_STACK = 256 << 10,
    PATIENT_MILLISECONDS = 200 * 1000,
    BROKEN = 99, /* The scene could not be set, or the process has survived it. */
    EARLIER_STATUS = 42,
    RECOVERIES = 100,
};

static char **options_given;
static unspool_crash_handler_options options = {.size = sizeof options};
static int *volatile nowhere = (int *)16; /* NOLINT(performance-no-int-to-ptr) */
static sem_t is_ready;

static void check(bool has_worked)
{
    if (!has_worked)
        _exit(BROKEN);
}

static void say(const char *text)
{
    check(write(STDOUT_FILENO, text, strlen(text)) > 0);
}

/* The rest of the option that begins so, or NULL. */
static const char *option(const char *start)
{
    for (char **given = options_given; *given; given++) {
        if (strncmp(*given, start, strlen(start)) == 0)
            return *given + strlen(start);
    }
    return NULL;
}

static void install(void)
{
    const char *limit = option("limit="), *flags = option("flags="), *folder = option("debug=");
    options.timeout_milliseconds = limit ? strtoul(limit, NULL, 10) : PATIENT_MILLISECONDS;
    options.flags = flags ? (uint32_t)strtoul(flags, NULL, 10) : 0;
    options.path = option("path=");
    options.descriptor = option("stdout") ? STDOUT_FILENO : 0;
    options.debug_dirs = &folder;
    options.debug_dir_count = folder != NULL;
    check(option("bare") || unspool_crash_handler_install(&options, NULL));
    options.debug_dirs = NULL;
}

static inline __attribute__((always_inline)) void store(void)
{
    *(volatile int *)nowhere = 1;
}

FRAME void fault(void)
{
    store(); /* Inlined. */
}

static pthread_t start(void *(*function)(void *))
{
    pthread_attr_t attributes;
    pthread_t thread = 0;
    check(pthread_attr_init(&attributes) == 0 &&
          pthread_attr_setstacksize(&attributes, SMALL_STACK) == 0 &&
          pthread_create(&thread, &attributes, function, NULL) == 0);
    return thread;
}

static void await_ready(void)
{
    while (sem_wait(&is_ready) != 0)
        continue;
}

static _Noreturn void stay(void)
{
    sem_post(&is_ready);
    for (;;)
        pause();
}

/* ---- Kinds of crash ---- */

FRAME void plain(void)
{
    install();
    check(!option("moves") || chdir("..") == 0);
    fault();
}

FRAME void aborts(void)
{
    install();
    abort();
}

FRAME void traps(void)
{
    install();
    __builtin_trap();
}

FRAME void read_only(void)
{
    install();
    volatile char *page = mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    *page = 1;
}

FRAME void past_file(void)
{
    install();
    volatile char *page = mmap(NULL, PAGE, PROT_WRITE, MAP_SHARED, memfd_create("empty", 0), 0);
    *page = 1;
}

FRAME void sent(void)
{
    install();
    kill(getpid(), SIGSEGV);
}

FRAME void ignored(void)
{
    signal(SIGSEGV, SIG_IGN);
    install();
    kill(getpid(), SIGSEGV);
    say("went on\n");
    fault();
}

FRAME void twice_installed(void)
{
    check(unspool_self_open(NULL, NULL) && unspool_crash_handler_install(NULL, NULL));
    install();
    unspool_self_close();
    fault();
}

/* ---- Overflows ---- */

FRAME int descend(int levels)
{
    volatile int depth = levels ? descend(levels - 1) : 0;
    return depth;
}

FRAME void overflow(void)
{
    check(setrlimit(RLIMIT_STACK, &(struct rlimit){SMALL_STACK, SMALL_STACK}) == 0);
    install();
    descend(INT32_MAX);
}

FRAME void *descend_on_thread(void *unused)
{
    descend(INT32_MAX);
    return unused;
}

FRAME void thread_overflow(void)
{
    install();
    pthread_join(start(descend_on_thread), NULL);
}

FRAME int descend_on_c11_thread(void *unused)
{
    return descend_on_thread(unused) != NULL;
}

/* Threads that are started with no attributes get this stack. */
static void shrink_default_stack(void)
{
    pthread_attr_t attributes;
    check(pthread_attr_init(&attributes) == 0 &&
          pthread_attr_setstacksize(&attributes, SMALL_STACK) == 0 &&
          pthread_setattr_default_np(&attributes) == 0);
}

FRAME void c11_overflow(void)
{
    shrink_default_stack();
    install();
    thrd_t thread;
    check(thrd_create(&thread, descend_on_c11_thread, NULL) == thrd_success);
    thrd_join(thread, NULL);
}

FRAME void *add_and_descend(void *unused)
{
    await_ready();
    check(unspool_crash_handler_add_thread(NULL));
    return descend_on_thread(unused);
}

FRAME void older_thread_overflow(void)
{
    pthread_t thread = start(add_and_descend);
    install();
    sem_post(&is_ready);
    pthread_join(thread, NULL);
}

/* The kernel's own frame takes the first part of a signal stack. */
FRAME void *descend_with_small_stack(void *unused)
{
    size_t size = (size_t)sysconf(_SC_MINSIGSTKSZ) + PAGE;
    char *guard =
        mmap(NULL, PAGE + size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    check(mprotect(guard, PAGE, PROT_NONE) == 0 &&
          sigaltstack(&(stack_t){.ss_sp = guard + PAGE, .ss_size = size}, NULL) == 0);
    return descend_on_thread(unused);
}

FRAME void small_signal_stack(void)
{
    install();
    pthread_join(start(descend_with_small_stack), NULL);
}

static void *do_nothing(void *unused)
{
    return unused;
}

static size_t count_mappings(void)
{
    size_t count = 0;
    FILE *maps = fopen("/proc/self/maps", "r");
    for (int character; (character = getc(maps)) != EOF;)
        count += character == '\n';
    fclose(maps);
    return count;
}

FRAME void short_threads(void)
{
    install();
    pthread_join(start(do_nothing), NULL);
    size_t before = count_mappings();
    for (int i = 0; i < RECOVERIES; i++)
        pthread_join(start(do_nothing), NULL);
    printf("%zu more\n", count_mappings() - before);
    exit(0);
}

/* ---- The heap and the locks ---- */

/* Overwrites all of it, with whatever the install or the loader has left there. */
FRAME void corrupt_heap(void)
{
    check(unspool_self_open(NULL, NULL));
    install();
    struct mallinfo2 heap = mallinfo2();
    memset((char *)sbrk(0) - heap.arena, 0x41, heap.arena);
    fault();
}

/* With a second thread, glibc holds its lock while it finds this out. */
FRAME void abort_in_malloc(void)
{
    pthread_join(start(do_nothing), NULL);
    install();
    char *volatile block = malloc(20 * PAGE);
    memset(block + malloc_usable_size(block), 0xff, sizeof(size_t));
    block = malloc(20 * PAGE);
    free(block);
}

static ssize_t stay_in_write(void *cookie, const char *data, size_t size)
{
    (void)cookie, (void)data, (void)size;
    stay();
}

/* malloc_stats() prints with the arena locked, and stderr too. */
static void *hold_malloc_lock(void *unused)
{
    stderr = fopencookie(NULL, "w", (cookie_io_functions_t){.write = stay_in_write});
    setvbuf(stderr, NULL, _IONBF, 0);
    malloc_stats();
    return unused;
}

FRAME void malloc_lock(void)
{
    install();
    start(hold_malloc_lock);
    await_ready();
    fault();
}

static int stay_in_listing(struct dl_phdr_info *library, size_t size, void *context)
{
    (void)library, (void)size, (void)context;
    stay();
}

static void *hold_list_lock(void *unused)
{
    dl_iterate_phdr(stay_in_listing, NULL);
    return unused;
}

/* dlopen() holds the loader's main lock while it waits to read a FIFO. */
static void *hold_load_lock(void *unused)
{
    dlopen(option("fifo="), RTLD_NOW);
    return unused;
}

FRAME void loader_lock(void)
{
    install();
    start(hold_list_lock);
    await_ready();
    start(hold_load_lock);
    check(open(option("fifo="), O_WRONLY) >= 0);
    fault();
}

/* ---- Other threads and processes ---- */

static pthread_barrier_t together;

FRAME void *fault_with_others(void *unused)
{
    pthread_barrier_wait(&together);
    fault();
    return unused;
}

FRAME void at_once(void)
{
    install();
    pthread_barrier_init(&together, NULL, 4);
    for (int i = 0; i < 3; i++)
        start(fault_with_others);
    pthread_join(start(fault_with_others), NULL);
}

FRAME void *fault_on_thread(void *unused)
{
    fault();
    return unused;
}

/* The report goes to a pipe, and its first byte makes the main thread exit. */
FRAME void exit_meanwhile(void)
{
    int to_main[2];
    check(pipe(to_main) == 0 && dup2(to_main[1], STDERR_FILENO) >= 0);
    install();
    start(fault_on_thread);
    check(read(to_main[0], &(char){0}, 1) == 1);
    exit(0);
}

FRAME void forked(void)
{
    install();
    pid_t child = fork();
    if (child == 0)
        fault();
    int status;
    check(waitpid(child, &status, 0) == child && wait(NULL) < 0);
    printf("child %d died of %d\n", (int)child, WTERMSIG(status));
    exit(0);
}

static void *from_plugin(const char *name)
{
    void *plugin = dlopen(option("plugin="), RTLD_NOW);
    check(plugin != NULL);
    return dlsym(plugin, name);
}

FRAME void late_library(void)
{
    install();
    union {
        void *address;
        int (*function)(const volatile int *);
    } symbol = {from_plugin("fault_in_plugin")};
    check(!option("moves") || chdir("..") == 0);
    symbol.function(nowhere);
}

FRAME void late_library_overflow(void)
{
    shrink_default_stack();
    install();
    union {
        void *address;
        void (*function)(void *(*)(void *));
    } symbol = {from_plugin("run_on_thread")};
    install();
    symbol.function(descend_on_thread);
}

FRAME void no_descriptors(void)
{
    install();
    check(setrlimit(RLIMIT_NOFILE, &(struct rlimit){16, 16}) == 0);
    while (dup(STDOUT_FILENO) >= 0)
        continue;
    fault();
}

/* ---- Trouble inside the handler ---- */

/* NOLINTBEGIN(readability-non-const-parameter): the callbacks' types are fixed. */
static bool fault_in_demangler(void *context, const char *name, char *out, size_t capacity)
{
    (void)context, (void)name, (void)out, (void)capacity;
    fault();
    return false;
}

static bool stay_in_demangler(void *context, const char *name, char *out, size_t capacity)
{
    (void)context, (void)name, (void)out, (void)capacity;
    stay();
}
/* NOLINTEND(readability-non-const-parameter) */

FRAME void naming_crashes(void)
{
    options.demangle = fault_in_demangler;
    install();
    fault();
}

FRAME void naming_hangs(void)
{
    options.demangle = stay_in_demangler;
    install();
    fault();
}

static bool fail_in_walk(void *context, uint64_t offset, unspool_code_rule *rule)
{
    (void)context, (void)offset, (void)rule;
    if (option("hangs"))
        stay();
    if (option("aborts"))
        abort();
    fault();
    return false;
}

/* Registers the start of fault() as generated code. */
static void register_fault(unspool_code code)
{
    code.size = sizeof code;
    code.start = (uintptr_t)fault & ~(uintptr_t)1;
    code.end = code.start + 16;
    check(unspool_self_open(NULL, NULL) && unspool_self_add_code(&code, NULL));
}

FRAME void walk_fails(void)
{
    install();
    register_fault((unspool_code){.find_rule = fail_in_walk});
    fault();
}

FRAME void generated(void)
{
    install();
    register_fault((unspool_code){.name = "made\nlate"});
    fault();
}

/* ---- The output ---- */

FRAME void closed_output(void)
{
    install();
    close(STDERR_FILENO);
    fault();
}

FRAME void unread_output(void)
{
    int ends[2];
    install();
    check(pipe(ends) == 0 && dup2(ends[1], STDERR_FILENO) >= 0 && close(ends[0]) == 0);
    abort();
}

FRAME void blocked_output(void)
{
    int ends[2];
    install();
    check(pipe2(ends, O_NONBLOCK) == 0 && dup2(ends[1], STDERR_FILENO) >= 0);
    while (write(STDERR_FILENO, (char[PAGE]){0}, PAGE) > 0)
        continue;
    check(fcntl(STDERR_FILENO, F_SETFL, 0) == 0);
    fault();
}

/* ---- Earlier handlers ---- */

static char *guarded_page;
static sigjmp_buf recovered;

static void handle_earlier(int number, siginfo_t *details, void *context)
{
    (void)context;
    if (details->si_addr == guarded_page) {
        if (option("jumps"))
            siglongjmp(recovered, 1);
        mprotect(guarded_page, PAGE, PROT_READ | PROT_WRITE);
        return;
    }
    sigset_t blocked;
    pthread_sigmask(SIG_SETMASK, NULL, &blocked);
    check(details->si_addr == nowhere && sigismember(&blocked, SIGUSR1) &&
          !sigismember(&blocked, SIGUSR2));
    if (option("faults"))
        fault();
    say("earlier\n");
    if (option("exits"))
        _exit(EARLIER_STATUS);
    if (!option("once"))
        signal(number, SIG_DFL);
}

static void set_earlier(void)
{
    struct sigaction action = {.sa_sigaction = handle_earlier, .sa_flags = SA_SIGINFO};
    sigaddset(&action.sa_mask, SIGUSR1);
    if (option("like_runtime")) {
        sigaddset(&action.sa_mask, SIGINT);
        action.sa_flags |= SA_RESTART;
    }
    action.sa_flags |=
        (option("once") ? (int)SA_RESETHAND : 0) | (option("nested") ? SA_NODEFER : 0);
    check(sigaction(SIGSEGV, &action, NULL) == 0);
}

FRAME void earlier(void)
{
    set_earlier();
    install();
    fault();
}

FRAME void earlier_at_once(void)
{
    set_earlier();
    at_once();
}

FRAME void touch_guarded_page(void)
{
    check(mprotect(guarded_page, PAGE, PROT_NONE) == 0);
    if (!sigsetjmp(recovered, true))
        *(volatile char *)guarded_page = 1;
}

FRAME void recovers(void)
{
    guarded_page = mmap(NULL, PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    set_earlier();
    install();
    for (int i = 0; i < RECOVERIES; i++)
        touch_guarded_page();
    say("recovered\n");
    fault();
}

int main(int argc, char **argv)
{
#define SCENE(name) \
    {               \
#name, name \
    }
    static const struct {
        const char *name;
        void (*play)(void);
    } scenes[] = {
        SCENE(plain),
        SCENE(aborts),
        SCENE(traps),
        SCENE(read_only),
        SCENE(past_file),
        SCENE(sent),
        SCENE(ignored),
        SCENE(twice_installed),
        SCENE(overflow),
        SCENE(thread_overflow),
        SCENE(c11_overflow),
        SCENE(older_thread_overflow),
        SCENE(small_signal_stack),
        SCENE(short_threads),
        SCENE(corrupt_heap),
        SCENE(abort_in_malloc),
        SCENE(malloc_lock),
        SCENE(loader_lock),
        SCENE(at_once),
        SCENE(exit_meanwhile),
        SCENE(forked),
        SCENE(late_library),
        SCENE(late_library_overflow),
        SCENE(no_descriptors),
        SCENE(naming_crashes),
        SCENE(naming_hangs),
        SCENE(walk_fails),
        SCENE(generated),
        SCENE(closed_output),
        SCENE(unread_output),
        SCENE(blocked_output),
        SCENE(earlier),
        SCENE(earlier_at_once),
        SCENE(recovers),
    };
    check(argc > 1 && sem_init(&is_ready, 0, 0) == 0 && mallopt(M_ARENA_MAX, 1));
    options_given = argv + 2;
    for (size_t i = 0; i < sizeof scenes / sizeof *scenes; i++) {
        if (strcmp(scenes[i].name, argv[1]) == 0)
            scenes[i].play();
    }
    return BROKEN;
}
