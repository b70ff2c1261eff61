/* Taking unhandled exceptions and abort(), and passing each on to whatever would have had it. */
#include <signal.h>
#include <stdatomic.h>

#include "base/error.h"
#include "base/windows/nt_files.h"
#include "crash/windows/reporting.h"
#include "crash/windows/workers.h"

enum {
    RESERVED_STACK_SIZE = 32 << 10,
    STACK_FOR_SEARCH = 8 << 10, /* With the last page, which can never be used. */
};

static LPTOP_LEVEL_EXCEPTION_FILTER earlier_filter;
static void (*earlier_abort_handler)(int);
static atomic_bool has_recovered; /* The earlier filter has. */

uint32_t us_crash_process_id(void)
{
    return GetCurrentProcessId();
}

uint32_t us_crash_thread_id(void)
{
    return GetCurrentThreadId();
}

void us_crash_nap(void)
{
    Sleep(1);
}

/* NOLINTBEGIN(bugprone-signal-handler,cert-sig30-c): abort() calls its handler as any function. */
static void report(const EXCEPTION_RECORD *exception, const CONTEXT *context)
{
    us_crash_take_turn();
    us_crash_report(exception, context);
    us_crash_end_turn(true);
}

/* The earlier filter may end the process, so the report comes first until that has recovered. */
static LONG WINAPI filter_exception(EXCEPTION_POINTERS *exception)
{
    if (us_divert_worker(exception->ContextRecord))
        return EXCEPTION_CONTINUE_EXECUTION;
    bool is_last =
        has_recovered || us_crash_settings()->flags & UNSPOOL_CRASH_EARLIER_HANDLERS_FIRST;
    if (is_last) {
        us_crash_await_others();
    } else {
        report(exception->ExceptionRecord, exception->ContextRecord);
    }
    LONG verdict = earlier_filter ? earlier_filter(exception) : EXCEPTION_CONTINUE_SEARCH;
    if (verdict == EXCEPTION_CONTINUE_EXECUTION) {
        has_recovered = true;
        if (!is_last) { /* Other threads need not wait for the process to die. */
            us_crash_take_turn();
            us_crash_end_turn(false);
        }
    } else if (is_last) {
        report(exception->ExceptionRecord, exception->ContextRecord);
    }
    return verdict;
}

static size_t stack_left(void)
{
    MEMORY_BASIC_INFORMATION stack = {0};
    VirtualQuery(&stack, &stack, sizeof stack);
    return (uintptr_t)&stack - (uintptr_t)stack.AllocationBase;
}

/*
 * Two crashes never reach the filter: a corruption that Windows' heap has found, and an overflow
 * that leaves too little stack to search for handlers, as all do under Wine.
 */
static LONG WINAPI watch_exception(EXCEPTION_POINTERS *exception)
{
    DWORD code = exception->ExceptionRecord->ExceptionCode;
    bool has_no_stack = code == EXCEPTION_STACK_OVERFLOW && stack_left() < STACK_FOR_SEARCH;
    if (has_no_stack || code == STATUS_HEAP_CORRUPTION)
        report(exception->ExceptionRecord, exception->ContextRecord);
    if (has_no_stack)
        TerminateProcess(GetCurrentProcess(), code);
    return EXCEPTION_CONTINUE_SEARCH;
}

static void handle_abort(int number)
{
    CONTEXT context;
    RtlCaptureContext(&context);
    report(NULL, &context);
    if (earlier_abort_handler == SIG_DFL)
        raise(number); /* The C library has reset the handler. */
    else if (earlier_abort_handler != SIG_IGN)
        earlier_abort_handler(number);
}
/* NOLINTEND(bugprone-signal-handler,cert-sig30-c) */

void us_crash_stay_loaded(void)
{
    HMODULE own;
    GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN,
                       (const void *)&earlier_filter, &own);
}

bool us_crash_set_handlers(const struct crash_settings *settings, unspool_error *error)
{
    (void)settings;
    static bool is_installed;
    if (is_installed)
        return true;
    if (!us_prepare_nt_files())
        return us_fail(error, UNSPOOL_ERROR_UNSUPPORTED, "ntdll.dll lacks NtCreateFile");
    if (!us_start_workers(error))
        return false;
    AddVectoredExceptionHandler(FALSE, watch_exception);
    earlier_filter = SetUnhandledExceptionFilter(filter_exception);
    earlier_abort_handler = signal(SIGABRT, handle_abort);
    is_installed = true;
    return true;
}

bool unspool_crash_handler_add_thread(unspool_error *error)
{
    ULONG size = RESERVED_STACK_SIZE;
    return SetThreadStackGuarantee(&size) ||
           us_fail(error, UNSPOOL_ERROR_NO_MEMORY, "this thread's stack has no room to reserve");
}
