/*
 * usage: crashing SCENE [ARGUMENT]
 * Installs the crash handler, and crashes as the scene says.
 */
#include <stdlib.h>
#include <string.h>
#include <windows.h>

#include <unspool/backtrace.h>

#define FRAME static __attribute__((noinline))

enum {
    PATIENT_MILLISECONDS = 200 * 1000,
    BROKEN = 99, /* The scene could not be set, or the process has survived it. */
    PAGE = 4096,
    SMALL_STACK = 256 << 10,
    RECOVERIES = 100,
};

static unspool_crash_handler_options options = {.size = sizeof options,
                                                .timeout_milliseconds = PATIENT_MILLISECONDS};
static int *volatile nowhere = (int *)16; /* NOLINT(performance-no-int-to-ptr) */
static const char *argument;
static HANDLE is_ready;

static void check(bool has_worked)
{
    if (!has_worked)
        TerminateProcess(GetCurrentProcess(), BROKEN);
}

static void say(const char *text)
{
    WriteFile(GetStdHandle(STD_OUTPUT_HANDLE), text, (DWORD)strlen(text), &(DWORD){0}, NULL);
}

static void install(void)
{
    check(unspool_crash_handler_install(&options, NULL));
}

static inline __attribute__((always_inline)) void store(void)
{
    *(volatile int *)nowhere = 1;
}

FRAME void fault(void)
{
    store();
}

static HANDLE start(LPTHREAD_START_ROUTINE function)
{
    return CreateThread(NULL, SMALL_STACK, function, NULL, STACK_SIZE_PARAM_IS_A_RESERVATION, NULL);
}

static _Noreturn void stay(void)
{
    SetEvent(is_ready);
    for (;;)
        Sleep(INFINITE);
}

FRAME void plain(void)
{
    options.path = argument;
    install();
    fault();
}

FRAME void aborts(void)
{
    install();
    abort();
}

FRAME int descend(int levels)
{
    volatile int depth = levels ? descend(levels - 1) : 0;
    return depth;
}

FRAME DWORD WINAPI descend_on_thread(void *unused)
{
    return (DWORD)descend(INT32_MAX) + (unused != NULL);
}

FRAME void overflow(void)
{
    install();
    descend(INT32_MAX);
}

FRAME void thread_overflow(void)
{
    install();
    WaitForSingleObject(start(descend_on_thread), INFINITE);
}

static DWORD WINAPI hold_locks(void *unused)
{
    (void)unused;
    ULONG_PTR cookie;
    typedef LONG NTAPI lock_fn(ULONG flags, ULONG * outcome, ULONG_PTR * cookie);
    FARPROC lock_loader = GetProcAddress(GetModuleHandleW(L"ntdll.dll"), "LdrLockLoaderLock");
    check(((lock_fn *)(void (*)(void))lock_loader)(0, NULL, &cookie) == 0);
    HANDLE heaps[16];
    for (DWORD i = GetProcessHeaps(16, heaps); i--;)
        check(HeapLock(heaps[i]));
    stay();
}

FRAME void locks(void)
{
    install();
    start(hold_locks);
    WaitForSingleObject(is_ready, INFINITE);
    fault();
}

/* Overwrites the links of the free blocks in every heap. */
FRAME void corrupt_heap(void)
{
    install();
    HANDLE heaps[16];
    static PROCESS_HEAP_ENTRY holes[PAGE];
    size_t count = 0;
    for (DWORD i = GetProcessHeaps(16, heaps); i--;) {
        for (PROCESS_HEAP_ENTRY entry = {0}; count < PAGE && HeapWalk(heaps[i], &entry);) {
            if (!entry.wFlags)
                holes[count++] = entry;
        }
    }
    check(count > 0);
    while (count--)
        memset((char *)holes[count].lpData - 24, 0x41, 24);
    fault();
}

FRAME DWORD WINAPI fault_with_others(void *unused)
{
    static volatile LONG waiting;
    if (InterlockedIncrement(&waiting) == 4)
        SetEvent(is_ready);
    WaitForSingleObject(is_ready, INFINITE);
    fault();
    return unused != NULL;
}

FRAME void at_once(void)
{
    install();
    for (int i = 0; i < 3; i++)
        start(fault_with_others);
    WaitForSingleObject(start(fault_with_others), INFINITE);
}

FRAME void late_library(void)
{
    install();
    FARPROC found = GetProcAddress(LoadLibraryA(argument), "call_back");
    ((void (*)(void (*)(void)))(void (*)(void))found)(fault);
}

/* NOLINTNEXTLINE(readability-non-const-parameter): the callback's type is fixed. */
static bool fail_in_demangler(void *context, const char *name, char *out, size_t capacity)
{
    (void)context, (void)name, (void)out, (void)capacity;
    if (argument)
        stay();
    fault();
    return false;
}

FRAME void naming_fails(void)
{
    options.demangle = fail_in_demangler;
    options.timeout_milliseconds = argument ? strtoul(argument, NULL, 10) : PATIENT_MILLISECONDS;
    install();
    fault();
}

FRAME void closed_output(void)
{
    install();
    CloseHandle(GetStdHandle(STD_ERROR_HANDLE));
    fault();
}

FRAME void blocked_output(void)
{
    HANDLE reading, writing;
    check(CreatePipe(&reading, &writing, NULL, 16) && SetStdHandle(STD_ERROR_HANDLE, writing));
    options.timeout_milliseconds = 10;
    install();
    fault();
}

static char *guarded_page;

static LONG WINAPI filter_earlier(EXCEPTION_POINTERS *exception)
{
    if (exception->ExceptionRecord->ExceptionInformation[1] == (uintptr_t)guarded_page) {
        VirtualProtect(guarded_page, PAGE, PAGE_READWRITE, &(DWORD){0});
        return EXCEPTION_CONTINUE_EXECUTION;
    }
    say("earlier");
    return EXCEPTION_EXECUTE_HANDLER;
}

FRAME void earlier(void)
{
    guarded_page = VirtualAlloc(NULL, PAGE, MEM_COMMIT | MEM_RESERVE, PAGE_NOACCESS);
    SetUnhandledExceptionFilter(filter_earlier);
    install();
    for (int i = 0; argument && i < RECOVERIES; i++) {
        VirtualProtect(guarded_page, PAGE, PAGE_NOACCESS, &(DWORD){0});
        *(volatile char *)guarded_page = 1;
    }
    fault();
}

/* Ends the process as Windows does, and not through Wine's debugger, which takes the heap. */
static LONG WINAPI end_process(EXCEPTION_POINTERS *exception)
{
    return TerminateProcess(GetCurrentProcess(), exception->ExceptionRecord->ExceptionCode);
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
        SCENE(plain),        SCENE(aborts),        SCENE(overflow),       SCENE(thread_overflow),
        SCENE(locks),        SCENE(corrupt_heap),  SCENE(at_once),        SCENE(late_library),
        SCENE(naming_fails), SCENE(closed_output), SCENE(blocked_output), SCENE(earlier),
    };
    check(argc > 1);
    argument = argv[2];
    is_ready = CreateEventW(NULL, TRUE, FALSE, NULL);
    SetErrorMode(SEM_NOGPFAULTERRORBOX);
    if (strcmp(argv[1], "plain") != 0)
        SetUnhandledExceptionFilter(end_process);
    for (size_t i = 0; i < sizeof scenes / sizeof *scenes; i++) {
        if (strcmp(scenes[i].name, argv[1]) == 0)
            scenes[i].play();
    }
    return BROKEN;
}
