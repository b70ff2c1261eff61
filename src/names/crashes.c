#include "names/crashes.h"

#include <stddef.h>

#include "base/compiler.h"

struct named_code {
    uint32_t code;
    const char *name;
};

static const char *find_name(const struct named_code *names, size_t count, uint64_t code)
{
    for (size_t i = 0; i < count; i++) {
        if (names[i].code == code)
            return names[i].name;
    }
    return NULL;
}

#define NAME_IN(names, code) find_name(names, COUNT_OF(names), code)
#define NAME_AT(names, index) ((index) < COUNT_OF(names) ? (names)[index] : NULL)

/* ---- Linux ---- */

enum {
    LINUX_SIGILL = 4,
    LINUX_SIGTRAP = 5,
    LINUX_SIGBUS = 7,
    LINUX_SIGFPE = 8,
    LINUX_SIGSEGV = 11,
    LINUX_SIGSYS = 31,
};

const char *us_fatal_signal_name(uint32_t number)
{
    static const char *const names[] = {
        [3] = "SIGQUIT", [4] = "SIGILL",   [5] = "SIGTRAP",  [6] = "SIGABRT",  [7] = "SIGBUS",
        [8] = "SIGFPE",  [11] = "SIGSEGV", [24] = "SIGXCPU", [25] = "SIGXFSZ", [31] = "SIGSYS",
    };
    return NAME_AT(names, number);
}

const char *us_signal_code_name(uint32_t signal, uint32_t code)
{
    static const struct named_code senders[] = {
        {0, "SI_USER"},
        {SENT_BY_KERNEL, "SI_KERNEL"},
        {(uint32_t)-1, "SI_QUEUE"},
        {(uint32_t)-2, "SI_TIMER"},
        {(uint32_t)-6, "SI_TKILL"},
    };
    /* From code 1 on. */
    static const char *const illegal[] = {"ILL_ILLOPC", "ILL_ILLOPN", "ILL_ILLADR", "ILL_ILLTRP",
                                          "ILL_PRVOPC", "ILL_PRVREG", "ILL_COPROC", "ILL_BADSTK"};
    static const char *const trap[] = {"TRAP_BRKPT", "TRAP_TRACE", "TRAP_BRANCH", "TRAP_HWBKPT"};
    static const char *const bus[] = {"BUS_ADRALN", "BUS_ADRERR", "BUS_OBJERR", "BUS_MCEERR_AR",
                                      "BUS_MCEERR_AO"};
    static const char *const arithmetic[] = {"FPE_INTDIV", "FPE_INTOVF", "FPE_FLTDIV",
                                             "FPE_FLTOVF", "FPE_FLTUND", "FPE_FLTRES",
                                             "FPE_FLTINV", "FPE_FLTSUB"};
    static const char *const segment[] = {
        "SEGV_MAPERR",  "SEGV_ACCERR",  "SEGV_BNDERR",  "SEGV_PKUERR",  "SEGV_ACCADI",
        "SEGV_ADIDERR", "SEGV_ADIPERR", "SEGV_MTEAERR", "SEGV_MTESERR", "SEGV_CPERR"};
    const char *sender = NAME_IN(senders, code);
    return sender                                ? sender
           : signal == LINUX_SIGILL              ? NAME_AT(illegal, code - 1)
           : signal == LINUX_SIGTRAP             ? NAME_AT(trap, code - 1)
           : signal == LINUX_SIGBUS              ? NAME_AT(bus, code - 1)
           : signal == LINUX_SIGFPE              ? NAME_AT(arithmetic, code - 1)
           : signal == LINUX_SIGSEGV             ? NAME_AT(segment, code - 1)
           : signal == LINUX_SIGSYS && code == 1 ? "SYS_SECCOMP"
                                                 : NULL;
}

/* ---- Windows ---- */

const char *us_windows_exception_name(uint32_t code)
{
    static const struct named_code names[] = {
        {0x40000015, "STATUS_FATAL_APP_EXIT"},
        {0x80000001, "EXCEPTION_GUARD_PAGE"},
        {0x80000002, "EXCEPTION_DATATYPE_MISALIGNMENT"},
        {0x80000003, "EXCEPTION_BREAKPOINT"},
        {0x80000004, "EXCEPTION_SINGLE_STEP"},
        {ACCESS_VIOLATION, "EXCEPTION_ACCESS_VIOLATION"},
        {IN_PAGE_ERROR, "EXCEPTION_IN_PAGE_ERROR"},
        {0xc0000008, "EXCEPTION_INVALID_HANDLE"},
        {0xc000000d, "STATUS_INVALID_PARAMETER"},
        {0xc0000017, "STATUS_NO_MEMORY"},
        {0xc000001d, "EXCEPTION_ILLEGAL_INSTRUCTION"},
        {0xc0000025, "EXCEPTION_NONCONTINUABLE_EXCEPTION"},
        {0xc0000026, "EXCEPTION_INVALID_DISPOSITION"},
        {0xc000008c, "EXCEPTION_ARRAY_BOUNDS_EXCEEDED"},
        {0xc000008d, "EXCEPTION_FLT_DENORMAL_OPERAND"},
        {0xc000008e, "EXCEPTION_FLT_DIVIDE_BY_ZERO"},
        {0xc000008f, "EXCEPTION_FLT_INEXACT_RESULT"},
        {0xc0000090, "EXCEPTION_FLT_INVALID_OPERATION"},
        {0xc0000091, "EXCEPTION_FLT_OVERFLOW"},
        {0xc0000092, "EXCEPTION_FLT_STACK_CHECK"},
        {0xc0000093, "EXCEPTION_FLT_UNDERFLOW"},
        {0xc0000094, "EXCEPTION_INT_DIVIDE_BY_ZERO"},
        {0xc0000095, "EXCEPTION_INT_OVERFLOW"},
        {0xc0000096, "EXCEPTION_PRIV_INSTRUCTION"},
        {0xc00000fd, "EXCEPTION_STACK_OVERFLOW"},
        {0xc0000194, "EXCEPTION_POSSIBLE_DEADLOCK"},
        {0xc0000374, "STATUS_HEAP_CORRUPTION"},
        {FAST_FAIL, "STATUS_STACK_BUFFER_OVERRUN"},
        {0xc0000417, "STATUS_INVALID_CRUNTIME_PARAMETER"},
        {0xc000041d, "STATUS_FATAL_USER_CALLBACK_EXCEPTION"},
        {0xc0000420, "STATUS_ASSERTION_FAILURE"},
        {0xc0000602, "STATUS_FAIL_FAST_EXCEPTION"},
    };
    return NAME_IN(names, code);
}

const char *us_windows_access_name(uint64_t kind)
{
    static const struct named_code accesses[] = {{0, "read"}, {1, "write"}, {8, "execute"}};
    return NAME_IN(accesses, kind);
}

const char *us_fast_fail_name(uint64_t kind)
{
    static const char *const fast_fails[] = {
        "FAST_FAIL_LEGACY_GS_VIOLATION",
        "FAST_FAIL_VTGUARD_CHECK_FAILURE",
        "FAST_FAIL_STACK_COOKIE_CHECK_FAILURE",
        "FAST_FAIL_CORRUPT_LIST_ENTRY",
        "FAST_FAIL_INCORRECT_STACK",
        "FAST_FAIL_INVALID_ARG",
        "FAST_FAIL_GS_COOKIE_INIT",
        "FAST_FAIL_FATAL_APP_EXIT",
        "FAST_FAIL_RANGE_CHECK_FAILURE",
        "FAST_FAIL_UNSAFE_REGISTRY_ACCESS",
        "FAST_FAIL_GUARD_ICALL_CHECK_FAILURE",
    };
    return NAME_AT(fast_fails, kind);
}

/* ---- macOS and iOS ---- */

const char *us_mach_exception_name(uint32_t type)
{
    static const char *const names[] = {NULL,
                                        "EXC_BAD_ACCESS",
                                        "EXC_BAD_INSTRUCTION",
                                        "EXC_ARITHMETIC",
                                        "EXC_EMULATION",
                                        "EXC_SOFTWARE",
                                        "EXC_BREAKPOINT",
                                        "EXC_SYSCALL",
                                        "EXC_MACH_SYSCALL",
                                        "EXC_RPC_ALERT",
                                        "EXC_CRASH",
                                        "EXC_RESOURCE",
                                        "EXC_GUARD"};
    return NAME_AT(names, type);
}

const char *us_mach_code_name(uint32_t type, uint32_t code, bool is_arm)
{
    static const struct named_code accesses[] = {
        {1, "KERN_INVALID_ADDRESS"}, {2, "KERN_PROTECTION_FAILURE"},
        {8, "KERN_NO_ACCESS"},       {9, "KERN_MEMORY_FAILURE"},
        {10, "KERN_MEMORY_ERROR"},   {EXC_I386_GPFLT, "EXC_I386_GPFLT"},
        {50, "KERN_CODESIGN_ERROR"}, {0x101, "EXC_ARM_DA_ALIGN"},
        {0x103, "EXC_ARM_SP_ALIGN"}, {0x105, "EXC_ARM_PAC_FAIL"},
    };
    static const struct named_code software[] = {
        {0x10000, "SIGSYS"}, {0x10001, "SIGPIPE"}, {0x10002, "SIGABRT"}};
    static const struct named_code on_x86[] = {
        {EXC_BAD_INSTRUCTION << 8 | 1, "EXC_I386_INVOP"},
        {EXC_ARITHMETIC << 8 | 1, "EXC_I386_DIV"},
        {EXC_BREAKPOINT << 8 | 2, "EXC_I386_BPT"},
    };
    static const struct named_code on_arm[] = {
        {EXC_BAD_INSTRUCTION << 8 | 1, "EXC_ARM_UNDEFINED"},
        {EXC_BREAKPOINT << 8 | 1, "EXC_ARM_BREAKPOINT"},
    };
    uint64_t both = (uint64_t)type << 8 | code;
    return type == EXC_BAD_ACCESS ? NAME_IN(accesses, code)
           : type == EXC_SOFTWARE ? NAME_IN(software, code)
           : code > UINT8_MAX     ? NULL
           : is_arm               ? NAME_IN(on_arm, both)
                                  : NAME_IN(on_x86, both);
}

const char *us_apple_signal_name(uint32_t number)
{
    static const char *const signals[] = {
        [3] = "SIGQUIT", [4] = "SIGILL",  [5] = "SIGTRAP",  [6] = "SIGABRT", [8] = "SIGFPE",
        [9] = "SIGKILL", [10] = "SIGBUS", [11] = "SIGSEGV", [12] = "SIGSYS"};
    return NAME_AT(signals, number);
}
