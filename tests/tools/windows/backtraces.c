/* Prints its stack in the scene that the first argument names, for test_on_windows.py to judge. */
#include <assert.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <unspool/guest.h>
#include <windows.h>

#include "jit.h"

enum {
    MOST_FRAMES = 32,
    PAINTED = 16384,
    PAINT = 0xa5,
    SOME_ERROR = 1234,
    WALKS = 4, /* Enough for the last to use the quickest steps. */
};

/* No call below is a tail call, as the test compiles this with -fno-optimize-sibling-calls. */
#define FRAME static __attribute__((noinline))

static const char *argument;
static const CONTEXT *context;

static void print_frame(const unspool_frame *frame)
{
    unspool_location location = {.size = sizeof location};
    unspool_source_frame source = {0};
    unspool_source_info info;
    bool is_known = unspool_self_locate(frame, &location);
    unspool_self_symbolize(frame, UNSPOOL_WANT_SYMBOL | UNSPOOL_WANT_LINES, &source, 1, &info);
    const char *unnamed = frame->address - (uintptr_t)jit_memory < JIT_SIZE ? "jit" : "?";
    printf("%s|%u|%s|%#llx|%s|%#llx\n", info.symbol ? info.symbol : unnamed, (unsigned)source.line,
           unspool_method_name(frame->method), frame->address, is_known ? location.module : "?",
           location.link_address);
}

FRAME void report(void)
{
    unspool_frame frames[WALKS][MOST_FRAMES];
    unspool_end ends[WALKS] = {0};
    size_t counts[WALKS] = {0};
    for (volatile int i = 0; i < WALKS; i++) {
        SetLastError(SOME_ERROR);
        counts[i] = unspool_backtrace(context, frames[i], MOST_FRAMES, &ends[i]);
        assert(GetLastError() == SOME_ERROR && counts[i] == counts[0] && ends[i] == ends[0]);
        assert(memcmp(frames[i], frames[0], counts[0] * sizeof **frames) == 0);
    }
    for (size_t i = 0; i < counts[0]; i++)
        print_frame(&frames[0][i]);
    printf("%s\n\n", unspool_end_name(ends[0]));
}

FRAME void plain(void)
{
    report(); /* plainly */
}

/* ---- Generated code and DLLs, each replaced by other code at the same address ---- */

FRAME void generated(void)
{
    for (uint8_t frame_size = 40; frame_size <= 72; frame_size += 32) {
        jit_fn *function = jit_compile(frame_size);
        jit_add_table(argument);
        function(report);
        jit_delete_table(argument);
        function(report);
    }
}

FRAME void named(void)
{
    jit_fn *function = jit_compile(40);
    unspool_code_line lines[] = {{.offset = 0, .line = 6}, {.offset = 10, .line = 7}};
    unspool_self_add_code(&(unspool_code){.size = sizeof(unspool_code),
                                          .start = (uintptr_t)jit_memory,
                                          .end = (uintptr_t)jit_memory + JIT_SIZE,
                                          .name = "script",
                                          .lines = lines,
                                          .line_count = 2},
                          NULL);
    function(report);
    jit_add_table("table");
    function(report);
    jit_delete_table("table");
    function(report);
}

FRAME int from_plugin(void *return_address)
{
    report();
    return return_address != NULL;
}

FRAME void plugins(void)
{
    static const wchar_t path[] = L".\\plug in \u00e9.dll";
    static const wchar_t *const builds[] = {L"first.dll", L"second.dll"};
    for (size_t i = 0; i < ARRAYSIZE(builds); i++) {
        MoveFileW(builds[i], path);
        HMODULE plugin = LoadLibraryW(path);
        assert(plugin);
        void (*only_export)(void) = (void (*)(void))GetProcAddress(plugin, (const char *)1);
        ((int (*)(int (*)(void *)))only_export)(from_plugin);
        FreeLibrary(plugin);
        MoveFileW(path, builds[i]);
    }
}

/* ---- Exceptions ---- */

FRAME LONG CALLBACK on_crash(EXCEPTION_POINTERS *exception)
{
    context = exception->ContextRecord;
    report();
    context = NULL;
    report();
    exit(0);
}

FRAME void write_nowhere(void)
{
    static int *volatile nowhere;
    *nowhere = 1; /* NOLINT(clang-analyzer-core.NullDereference) */
}

FRAME void call_data(void)
{
    static uint8_t returns[] = {0xc3};
    void (*volatile function)(void) = (void (*)(void))returns;
    function();
}

FRAME void crash(void)
{
    AddVectoredExceptionHandler(1, on_crash);
    jit_fn *function = jit_compile(40);
    jit_add_table("table");
    function(strcmp(argument, "write") == 0 ? write_nowhere : call_data);
}

/* Its frame is large enough to be probed, so the fault is in ___chkstk_ms, which has no entry. */
FRAME void descend(int depth) /* NOLINT(misc-no-recursion) */
{
    volatile char large[200000];
    large[0] = (char)depth;
    if (depth)
        descend(depth - 1);
    large[1] = large[0];
}

FRAME void overflow(void)
{
    ULONG for_handler = 65536;
    SetThreadStackGuarantee(&for_handler);
    AddVectoredExceptionHandler(1, on_crash);
    descend(MOST_FRAMES);
}

/* ---- Other stacks ---- */

static BOOL reports_new_threads;

FRAME void NTAPI on_attach(void *module, DWORD reason, void *unused)
{
    (void)module, (void)unused;
    if (reports_new_threads && reason == DLL_THREAD_ATTACH) {
        report();
        exit(0);
    }
}

__attribute__((used, section(".CRT$XLB"))) static const PIMAGE_TLS_CALLBACK tls_callback =
    on_attach;

static volatile BOOL is_spinning;

FRAME DWORD WINAPI spin(void *unused)
{
    report();
    do
        is_spinning = !unused;
    while (is_spinning);
    return 0;
}

FRAME void thread(void)
{
    HANDLE handle = CreateThread(NULL, 0, spin, NULL, 0, NULL);
    while (!is_spinning)
        Sleep(1);
    static CONTEXT stopped = {.ContextFlags = CONTEXT_FULL};
    SuspendThread(handle);
    GetThreadContext(handle, &stopped);
    context = &stopped;
    report();
}

FRAME void attach(void)
{
    reports_new_threads = TRUE;
    WaitForSingleObject(CreateThread(NULL, 0, spin, NULL, 0, NULL), INFINITE);
}

FRAME void WINAPI in_fiber(void *first_fiber)
{
    report();
    SwitchToFiber(first_fiber);
}

FRAME void fiber(void)
{
    SwitchToFiber(CreateFiber(0, in_fiber, ConvertThreadToFiber(NULL)));
}

/* ---- While another thread holds the locks of the loader and the heaps ---- */

FRAME DWORD WINAPI hold_locks(void *unused)
{
    LONG NTAPI LdrLockLoaderLock(ULONG flags, ULONG * outcome, ULONG_PTR * cookie);
    ULONG_PTR cookie;
    FROM_NTDLL(LdrLockLoaderLock)(0, NULL, &cookie);
    HeapLock(GetProcessHeap());
    HeapLock((HANDLE)_get_heap_handle()); /* NOLINT(performance-no-int-to-ptr) */
    is_spinning = !unused;
    return SleepEx(INFINITE, FALSE);
}

FRAME void locked(void)
{
    CreateThread(NULL, 0, hold_locks, NULL, 0, NULL);
    while (!is_spinning)
        Sleep(1);
    unspool_frame frames[MOST_FRAMES];
    unspool_end end;
    char count = (char)('0' + unspool_backtrace(NULL, frames, MOST_FRAMES, &end));
    const char *reason = unspool_end_name(end);
    DWORD written;
    WriteFile(GetStdHandle(STD_OUTPUT_HANDLE), &count, 1, &written, NULL);
    WriteFile(GetStdHandle(STD_OUTPUT_HANDLE), reason, (DWORD)strlen(reason), &written, NULL);
    TerminateProcess(GetCurrentProcess(), 0);
}

/* ---- Guests ---- */

FRAME void report_guest(void)
{
    unspool_frame frames[MOST_FRAMES];
    unspool_guest_options options = {.size = sizeof options, .owner = &argument};
    unspool_end end;
    size_t count = unspool_guest_backtrace(NULL, &options, frames, MOST_FRAMES, &end);
    for (size_t i = 0; i < count; i++)
        print_frame(&frames[i]);
    printf("%s\n\n", unspool_end_name(end));
}

FRAME bool enter(void *function)
{
    ((jit_fn *)function)(report_guest);
    return true;
}

FRAME void guest(void)
{
    jit_fn *function = jit_compile(40);
    jit_add_table("table");
    unspool_call_guest(&argument, enter, (void *)function);
}

/* ---- How much stack a walk through generated code takes ---- */

FRAME void paint_and_walk(void)
{
    static unspool_frame frames[MOST_FRAMES];
    volatile uint8_t *sp;
    __asm__ volatile("mov %%rsp, %0" : "=r"(sp));
    for (int i = 1; i <= PAINTED; i++)
        sp[-i] = PAINT;
    size_t count = unspool_backtrace(NULL, frames, MOST_FRAMES, NULL);
    int used = PAINTED;
    while (sp[-used] == PAINT)
        used--;
    printf("%zu %d\n", count, used);
}

FRAME void measure(void)
{
    jit_fn *function = jit_compile(40);
    jit_add_table("table");
    function(paint_and_walk);
}

/* ---- Registers that make no sense ---- */

FRAME void wild(void)
{
    uint8_t *guarded = VirtualAlloc(NULL, JIT_SIZE, MEM_COMMIT, PAGE_READWRITE | PAGE_GUARD);
    jit_compile(40);
    jit_add_table("table");
    const void *places[] = {NULL,     guarded,        jit_memory,
                            &guarded, (void *)report, (void *)FROM_NTDLL(RtlUnwindEx)};
    uint64_t random = 1;
    size_t frame_count = 0;
    for (int i = 0; i < 20000; i++) {
        CONTEXT registers = {.ContextFlags = CONTEXT_FULL};
        for (size_t offset = offsetof(CONTEXT, Rax); offset <= offsetof(CONTEXT, Rip);
             offset += 8) {
            random = random * 6364136223846793005 + 1442695040888963407;
            uint64_t distance = (uint64_t)((int64_t)random >> (random >> 20 & 7 ? 51 : 0));
            uint64_t value = (uintptr_t)places[(random >> 32) % ARRAYSIZE(places)] + distance;
            memcpy((char *)&registers + offset, &value, sizeof value);
        }
        unspool_frame frames[MOST_FRAMES];
        frame_count += unspool_backtrace(&registers, frames, MOST_FRAMES, NULL);
    }
    MEMORY_BASIC_INFORMATION page;
    VirtualQuery(guarded, &page, sizeof page);
    printf("%zu %s\n", frame_count, page.Protect & PAGE_GUARD ? "guarded" : "touched");
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*play)(void);
    } scenes[] = {{"plain", plain},     {"generated", generated}, {"named", named},
                  {"plugins", plugins}, {"crash", crash},         {"thread", thread},
                  {"fiber", fiber},     {"guest", guest},         {"wild", wild},
                  {"locked", locked},   {"measure", measure},     {"overflow", overflow},
                  {"attach", attach}};
    if (argc < 2 || !unspool_self_open(NULL, NULL) || !unspool_self_refresh(NULL))
        return 1;
    argument = argv[argc - 1];
    for (size_t i = 0; i < ARRAYSIZE(scenes); i++) {
        if (strcmp(argv[1], scenes[i].name) == 0)
            scenes[i].play();
    }
    unspool_self_close();
    return 0;
}
