/* Backtraces of this process, against a shadow stack. Each is taken cold, then from the cache. */
#include "unit.h"

#include <alloca.h>
#include <dlfcn.h>
#include <errno.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include "shadow.h"

#if defined(__SANITIZE_THREAD__) || defined(__clang__) /* The builds with sanitizers. */
#define IS_SANITIZED 1
#else
#define IS_SANITIZED 0
#endif

#if defined(__x86_64__)
#define REGISTERS(m)                                                  \
    {                                                                 \
        &(m).gregs[REG_RIP], &(m).gregs[REG_RSP], &(m).gregs[REG_RBP] \
    }
#elif defined(__i386__)
#define REGISTERS(m)                                                  \
    {                                                                 \
        &(m).gregs[REG_EIP], &(m).gregs[REG_ESP], &(m).gregs[REG_EBP] \
    }
#elif defined(__aarch64__)
#define REGISTERS(m)                    \
    {                                   \
        &(m).pc, &(m).sp, &(m).regs[29] \
    }
#else
#define REGISTERS(m)                          \
    {                                         \
        &(m).arm_pc, &(m).arm_sp, &(m).arm_r7 \
    }
#endif

enum {
    PAGE = 4096,
    WALKS = 4,
};

static unspool_frame frames[MOST_FRAMES];
static size_t count;
static unspool_end end;

static NOT_INLINED int check_stack(void *relay_return)
{
    if (relay_return)
        shadow_push(relay_return);
    ENTER();
    for (int i = 0; i < WALKS; i++) {
        errno = EDOM;
        count = unspool_backtrace(NULL, frames, MOST_FRAMES, &end);
        assert_int_equal(errno, EDOM);
        assert_int_equal(frames_above_shadow(frames, count, end), 1);
    }
    shadow.depth -= relay_return ? 2 : 1;
    return 0;
}

static NOT_INLINED int descend(size_t levels, relay_fn *relay);

static NOT_INLINED int with_large_frame(size_t levels, relay_fn *relay)
{
    volatile char frame[70000];
    ENTER();
    frame[levels] = (char)descend(levels, relay);
    LEAVE();
    return frame[levels];
}

static NOT_INLINED int with_realigned_frame(size_t levels, relay_fn *relay)
{
    _Alignas(64) volatile char aligned[64];
    volatile char *varying = alloca(levels + 1);
    ENTER();
    varying[0] = aligned[0] = 0;
    int result = descend(levels, relay) + varying[0] + aligned[0];
    LEAVE();
    return result;
}

static NOT_INLINED int descend(size_t levels, relay_fn *relay)
{
    static int (*volatile const ways[])(size_t, relay_fn *) = {descend, descend, with_large_frame,
                                                               with_realigned_frame};
    ENTER();
    int result = levels  ? ways[random_below(4)](levels - 1, relay)
                 : relay ? relay(check_stack)
                         : check_stack(NULL);
    LEAVE();
    return result;
}

static const char *name_of(const unspool_frame *frame)
{
    unspool_source_info info;
    unspool_self_symbolize(frame, UNSPOOL_WANT_SYMBOL, NULL, 0, &info);
    return info.symbol ? info.symbol : "?";
}

TEST(stacks_are_exact)
{
    shadow_begin();
    for (size_t i = 0; i < 200; i++)
        descend(i % 20, NULL);
    assert_memory_equal(name_of(&frames[0]), "check_stack", strlen("check_stack"));
    assert_int_equal(unspool_backtrace(NULL, frames, 2, &end), 2);
    assert_int_equal(end, UNSPOOL_END_DEPTH_LIMIT);
    assert_int_equal(unspool_backtrace(NULL, NULL, 0, NULL), 0);
}

static void *descend_in_thread(UNUSED void *argument)
{
    shadow_begin();
    descend(10, NULL);
    pid_t child = IS_SANITIZED ? -1 : fork();
    if (child == 0)
        _exit(descend(10, NULL) || !unspool_self_refresh(NULL) || descend(10, NULL));
    int status = 0;
    return child > 0 && (waitpid(child, &status, 0) != child || status) ? "the child failed" : NULL;
}

TEST(threads_and_their_forks_have_exact_stacks)
{
    pthread_t thread;
    void *failure = NULL;
    assert_int_equal(pthread_create(&thread, NULL, descend_in_thread, NULL) ||
                         pthread_join(thread, &failure),
                     0);
    assert_null(failure);
}

static atomic_bool is_refreshing;

static void *keep_refreshing(UNUSED void *argument)
{
    while (is_refreshing)
        unspool_self_refresh(NULL);
    return NULL;
}

TEST(a_fork_during_a_refresh_leaves_no_lock_held)
{
    if (IS_SANITIZED)
        skip(); /* Their allocators do not survive such a fork. */
    pthread_t thread;
    is_refreshing = true;
    assert_int_equal(pthread_create(&thread, NULL, keep_refreshing, NULL), 0);
    int status = 0;
    for (int i = 0; i < 20 && !status; i++) {
        pid_t child = fork();
        if (child == 0) {
            alarm(20);
            _exit(!unspool_self_refresh(NULL));
        }
        waitpid(child, &status, 0);
    }
    is_refreshing = false;
    pthread_join(thread, NULL);
    assert_int_equal(status, 0);
}

TEST(a_library_loaded_where_another_was)
{
    shadow_begin();
    for (int i = 0; i < 16; i++) {
        static relay_fn *relay, *last;
        last = relay;
        void *plugin = open_plugin(i < 8, i & 1, &relay);
        if (i % 8 == 2)
            assert_true(unspool_self_refresh(NULL));
        descend(2, relay);
        assert_string_equal(name_of(&frames[1]), "call_back");
        unspool_location location = {.size = sizeof location};
        assert_true(unspool_self_locate(&frames[1], &location));
        assert_non_null(strstr(location.module, i & 1 ? "_72.so" : "_40.so"));
#if defined(__x86_64__) && !IS_SANITIZED
        assert_true(i % 8 < 4 || relay == last);
#endif
        (void)last;
        dlclose(plugin);
        assert_false(unspool_self_locate(&frames[1], &location));
    }
}

TEST(a_library_with_no_build_id_takes_no_names_from_its_successor)
{
    char folder[] = "/tmp/unspool-XXXXXX", path[64];
    assert_non_null(mkdtemp(folder));
    snprintf(path, sizeof path, "%s/plugin.so", folder);
    assert_int_equal(symlink(plugin_path(false, false), path), 0);
    void *plugin = dlopen(path, RTLD_NOW);
    unspool_frame frame = {.address = (uintptr_t)dlsym(plugin, "call_back")};
    unlink(path);
    assert_int_equal(symlink(plugin_path(false, true), path), 0);
    unspool_source_info info;
    unspool_self_symbolize(&frame, UNSPOOL_WANT_SYMBOL, NULL, 0, &info);
    dlclose(plugin);
    unlink(path);
    rmdir(folder);
    assert_int_equal(info.miss, UNSPOOL_MISS_NO_FILE);
}

TEST(a_forked_child_keeps_the_names_of_its_parents_perf_map)
{
    char path[64];
    unspool_frame frame = {.address = (uintptr_t)map_code(PAGE)};
    snprintf(path, sizeof path, "/tmp/perf-%d.map", (int)getpid());
    FILE *map = fopen(path, "w");
    fprintf(map, "%llx 10 inherited\n", (unsigned long long)frame.address);
    fclose(map);
    if (fork() == 0)
        _exit(!unspool_self_refresh(NULL) || strcmp(name_of(&frame), "inherited") != 0);
    int status;
    wait(&status);
    unlink(path);
    assert_int_equal(status, 0);
}

static int release_count;

static void count_release(UNUSED void *context)
{
    release_count++;
}

TEST(replaced_code_leaves_no_rule_behind)
{
    shadow_begin();
    void *code = map_code(PAGE);
    unspool_code range;
    for (int i = 0; i < 6; i++) {
        relay_fn *relay = write_stub(code, i & 1, &range);
        range.release = count_release;
        range.lines = (unspool_code_line[]){{30, 9, "late.js", NULL}, {0, 7, "early.js", NULL}};
        range.line_count = 2;
        assert_true(i < 3 || unspool_self_remove_code(range.start, range.end, NULL));
        assert_true(unspool_self_add_code(&range, NULL));
        assert_int_equal(release_count, i);
        descend(2, relay);
        assert_int_equal(frames[2].method, UNSPOOL_METHOD_CALLBACK);
        assert_string_equal(name_of(&frames[1]), range.name);
    }
    unspool_location location = {.size = sizeof location};
    assert_true(unspool_self_locate(&frames[1], &location));
    assert_string_equal(location.file, "early.js");
    assert_int_equal(location.line, 7);

    unspool_error error;
    range.eh_frame = "no table";
    range.eh_frame_size = 8;
    assert_false(unspool_self_add_code(&range, &error));
    assert_int_equal(error.status, UNSPOOL_ERROR_FORMAT);
    assert_true(unspool_self_remove_code(0, UINT64_MAX, NULL));
    assert_int_equal(release_count, 6);
    assert_false(unspool_self_locate(&frames[1], &location));
    munmap(code, PAGE);
}

/* ---- Signals ---- */

static ucontext_t saved_context;
static sigjmp_buf after_crash;
static size_t most_stack_used;

static void handle(int number, void (*handler)(int, siginfo_t *, void *), int flags)
{
    struct sigaction action = {.sa_sigaction = handler, .sa_flags = SA_SIGINFO | flags};
    assert_int_equal(sigaction(number, &action, NULL), 0);
}

/* Paints the stack below its own frame, to see how much of it a walk changes. */
static NOT_INLINED void measure_walk(void *context, bool is_by_owner)
{
    enum {
        PAINTED = 12000,
        OWN_FRAME = 256
    };
    volatile char here = 0;
    /* NOLINTNEXTLINE(clang-analyzer-deadcode.DeadStores): unread only with a sanitizer. */
    volatile char *volatile top = &here;
    for (size_t i = OWN_FRAME; !IS_SANITIZED && i < PAINTED; i++)
        *(top - i) = 'p';
    count = is_by_owner ? unspool_guest_backtrace(context, NULL, frames, MOST_FRAMES, &end)
                        : unspool_backtrace(context, frames, MOST_FRAMES, &end);
    size_t used = PAINTED - 1;
    while (!IS_SANITIZED && *(top - used) == 'p')
        used--;
    most_stack_used = !IS_SANITIZED && used > most_stack_used ? used : most_stack_used;
}

static void check_from_handler(UNUSED int number, UNUSED siginfo_t *details, void *context)
{
    saved_context = *(ucontext_t *)context;
    for (int i = 0; i < WALKS; i++) {
        measure_walk(context, i == 0);
        int in_libc = frames_above_shadow(frames, count, end);
        unspool_frame interrupted = frames[0];
        assert_in_range(in_libc, 2, 6);
        assert_int_equal(interrupted.kind, UNSPOOL_ADDRESS_PC);

        measure_walk(NULL, i == 0);
        int above = frames_above_shadow(frames, count, end);
        assert_in_range(above - in_libc, 3, 5);
        assert_int_equal(frames[above - in_libc].address, interrupted.address);
        assert_int_equal(frames[above - in_libc].kind, UNSPOOL_ADDRESS_PC);
    }
}

static NOT_INLINED int raise_signal(void *relay_return)
{
    shadow_push(relay_return);
    ENTER();
    raise(SIGUSR1);
    shadow.depth -= 2;
    return 0;
}

TEST(a_handler_walks_in_little_stack_with_no_allocation)
{
    static char alternate[64 << 10];
    stack_t old;
    sigaltstack(&(stack_t){.ss_sp = alternate, .ss_size = sizeof alternate}, &old);
    shadow_begin();
    relay_fn *relay;
    for (int i = 0; i < 2; i++) {
        assert_true(unspool_self_refresh(NULL)); /* It empties the cache. */
        void *plugin = open_plugin(true, i, &relay);
        handle(SIGUSR1, check_from_handler, i ? SA_ONSTACK : 0);
        size_t allocated = mallinfo2().uordblks;
        relay(raise_signal);
        assert_int_equal(mallinfo2().uordblks, allocated);
        dlclose(plugin);
    }
    sigaltstack(&old, NULL);
    assert_in_range(most_stack_used, 0, 4095);
}

TEST(wild_registers_do_no_harm)
{
    char *pages = mmap(NULL, 3 * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    relay_fn *relay;
    dlclose(open_plugin(true, false, &relay));
    uintptr_t guard = (uintptr_t)pages + 2 * PAGE;
    uintptr_t values[] = {0,
                          8,
                          UINTPTR_MAX,
                          UINTPTR_MAX - 7,
                          UINTPTR_MAX / 2 + 1,
                          guard,
                          guard - 2,
                          guard - 8,
                          guard - 16,
                          guard - 64,
                          guard - PAGE,
                          (uintptr_t)&pages,
                          (uintptr_t)relay + 8,
                          (uintptr_t)frames,
                          (uintptr_t)frames[0].address,
                          (uintptr_t)frames[count - 3].address};
    size_t value_count = sizeof values / sizeof *values;
    for (size_t i = 0; i < 2 * PAGE / sizeof *values; i++)
        ((uintptr_t *)(void *)pages)[i] = values[random_below(value_count)];
    mprotect(pages + 2 * PAGE, PAGE, PROT_NONE);
    for (int i = 0; i < 10000; i++) {
        ucontext_t context = saved_context;
        void *places[] = REGISTERS(context.uc_mcontext);
        for (size_t n = 0; n < 3; n++)
            memcpy(places[n], &values[random_below(value_count)], sizeof *values);
        if (i & 1) /* Any address near some code, which may have no table. */
            memcpy(places[0], &(uintptr_t){(uintptr_t)descend - 2000 + random_below(4000)},
                   sizeof *values);
        errno = EDOM;
        measure_walk(&context, i & 2);
        assert_true(count >= 1 && end != UNSPOOL_END_NONE && errno == EDOM);
    }
    munmap(pages, 3 * PAGE);
    assert_in_range(most_stack_used, 0, 4095);
}

static void note_crash(UNUSED int number, UNUSED siginfo_t *details, void *context)
{
    count = unspool_backtrace(context, frames, MOST_FRAMES, &end);
    siglongjmp(after_crash, 1);
}

static NOT_INLINED void call_wild(void *target)
{
    void (*volatile function)(void);
    memcpy((void *)&function, &target, sizeof target);
    ENTER();
    function();
    LEAVE();
}

TEST(the_caller_of_a_wild_call_is_found)
{
    static uint64_t data[8];
    void *targets[] = {NULL, (char *)16, data}; /* NOLINT(performance-no-int-to-ptr) */
    handle(SIGSEGV, note_crash, 0);
#if defined(__arm__)
    const size_t target_count = 2; /* qemu leaves the address of a fault out of the context. */
#else
    const size_t target_count = 3;
#endif
    for (volatile size_t i = 0; i < target_count; i++) {
        shadow_begin();
        if (!sigsetjmp(after_crash, 1))
            call_wild(targets[i]);
        assert_int_equal(frames[0].address, (uintptr_t)targets[i]);
        assert_int_equal(frames_above_shadow(frames, count, end), 2);
    }
}

static void run_fiber(void)
{
    shadow_begin();
    assert_int_equal(descend(3, NULL), 0);
}

TEST(a_fiber_ends_at_its_entry)
{
    enum {
        SIZE = 1 << 20
    };
    if (IS_SANITIZED)
        skip(); /* The sanitizers must be told of each switch. */
    ucontext_t fiber, back;
    getcontext(&fiber);
    fiber.uc_stack = (stack_t){
        .ss_sp = mmap(NULL, SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
        .ss_size = SIZE};
    fiber.uc_link = &back;
    makecontext(&fiber, run_fiber, 0);
    assert_int_equal(swapcontext(&back, &fiber), 0);
    munmap(fiber.uc_stack.ss_sp, SIZE);
}

/* ---- Owners ---- */

static const char owners[2];
static char found[MOST_FRAMES];

/* The owners of the frames, as letters; the host's are dots. */
static NOT_INLINED bool spell_owners(void *options)
{
    count = unspool_guest_backtrace(NULL, options, frames, (size_t)found[0], &end);
    for (size_t i = 0; i < count; i++)
        found[i] = (char)(frames[i].tag ? 'A' + ((const char *)frames[i].tag - owners) : '.');
    found[count] = '\0';
    return true;
}

struct plan {
    const char *steps; /* A capital enters a guest, 'g' calls within it, and 'h' leaves it. */
    unspool_guest_options *options;
};

static NOT_INLINED bool follow(void *argument)
{
    struct plan *plan = argument;
    char step = *plan->steps++;
    volatile bool result = step == 'g'   ? follow(plan)
                           : step == 'h' ? unspool_call_host(follow, plan)
                           : step        ? unspool_call_guest(&owners[step - 'A'], follow, plan)
                                         : spell_owners(plan->options);
    return result;
}

static const char *owners_after(const char *steps, const void *owner, char capacity)
{
    found[0] = capacity;
    follow(&(struct plan){steps,
                          &(unspool_guest_options){sizeof(unspool_guest_options), owner, NULL, 0}});
    return found;
}

TEST(marks_alone_tell_the_owners)
{
    const char *steps = "AggghBggghAggggh";
    assert_string_equal(owners_after(steps, NULL, 20), "....AAA.....BB.....A");
    assert_int_equal(end, UNSPOOL_END_DEPTH_LIMIT);
    assert_string_equal(owners_after(steps, &owners[0], 5), "AAAAA");
    assert_int_equal(end, UNSPOOL_END_ROOT);
    assert_string_equal(owners_after(steps, &owners[0], 4), "AAAA");
    assert_int_equal(end, UNSPOOL_END_DEPTH_LIMIT);
    assert_string_equal(owners_after(steps, &owners[1], 2), "BB");
    assert_int_equal(end, UNSPOOL_END_ROOT);
    assert_string_equal(owners_after("Aggg", &owners[1], 9), "");
}

TEST(it_can_be_closed_and_opened_again)
{
    assert_true(unspool_self_open(NULL, NULL));
    unspool_self_close();
    assert_true(unspool_backtrace(NULL, frames, MOST_FRAMES, &end));
    unspool_self_close();
    assert_int_equal(unspool_backtrace(NULL, frames, MOST_FRAMES, &end), 0);
    assert_int_equal(end, UNSPOOL_END_UNAVAILABLE);
    assert_false(unspool_self_refresh(NULL));
    assert_true(unspool_self_open(NULL, NULL));
    shadow_begin();
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(stacks_are_exact),
        cmocka_unit_test(threads_and_their_forks_have_exact_stacks),
        cmocka_unit_test(a_fork_during_a_refresh_leaves_no_lock_held),
        cmocka_unit_test(a_library_loaded_where_another_was),
        cmocka_unit_test(a_library_with_no_build_id_takes_no_names_from_its_successor),
        cmocka_unit_test(a_forked_child_keeps_the_names_of_its_parents_perf_map),
        cmocka_unit_test(replaced_code_leaves_no_rule_behind),
        cmocka_unit_test(a_handler_walks_in_little_stack_with_no_allocation),
        cmocka_unit_test(wild_registers_do_no_harm),
        cmocka_unit_test(the_caller_of_a_wild_call_is_found),
        cmocka_unit_test(a_fiber_ends_at_its_entry),
        cmocka_unit_test(marks_alone_tell_the_owners),
        cmocka_unit_test(it_can_be_closed_and_opened_again),
    };
    int failures = !unspool_self_open(NULL, NULL) || cmocka_run_group_tests(tests, NULL, NULL);
    print_message("most stack used: %zu bytes\n", most_stack_used);
    unspool_self_close();
    return failures;
}
