#include "threads/crash.h"

#include <inttypes.h>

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

/* The name, or else such as "code 0x2a". */
static const char *name_or_number(struct target *target, const char *name, const char *kind,
                                  uint64_t number)
{
    if (name)
        return name;
    struct text text = {0};
    us_text_format(&text, "%s 0x%" PRIx64, kind, number);
    return us_keep_text(target, &text);
}

/* Minidumps of 32-bit processes extend the sign of an address. */
static void set_address(struct target *target, uint64_t address)
{
    bool is_32_bit = target->arch == UNSPOOL_ARCH_X86 || target->arch == UNSPOOL_ARCH_ARM;
    target->dump.crash_address = is_32_bit ? (uint32_t)address : address;
    target->dump.has_crash_address = true;
}

/* ---- Linux ---- */

enum {
    LINUX_SIGILL = 4,
    LINUX_SIGTRAP = 5,
    LINUX_SIGBUS = 7,
    LINUX_SIGFPE = 8,
    LINUX_SIGSEGV = 11,
    LINUX_SIGSYS = 31,
    SENT_BY_KERNEL = 0x80, /* As for a general protection fault, which has no address. */
};

const char *us_fatal_signal_name(uint32_t number)
{
    static const char *const names[] = {
        [3] = "SIGQUIT", [4] = "SIGILL",   [5] = "SIGTRAP",  [6] = "SIGABRT",  [7] = "SIGBUS",
        [8] = "SIGFPE",  [11] = "SIGSEGV", [24] = "SIGXCPU", [25] = "SIGXFSZ", [31] = "SIGSYS",
    };
    return NAME_AT(names, number);
}

static const char *name_of_signal_code(uint32_t signal, uint32_t code)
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

/* A signal that a process sent has the sender's pid where a fault has its address. */
static void describe_signal(struct target *target, const struct exception *exception)
{
    uint32_t signal = exception->code, code = exception->flags;
    bool is_unsure = exception->may_lack_flags && !code;
    target->dump.crash_reason = us_fatal_signal_name(signal);
    target->dump.crash_detail =
        is_unsure ? "SI_USER or unknown"
                  : name_or_number(target, name_of_signal_code(signal, code), "code", code);
    if (name_of_signal_code(signal, 1) && (is_unsure || (code && code < SENT_BY_KERNEL)))
        set_address(target, exception->address);
}

/* ---- Windows ---- */

#define ACCESS_VIOLATION 0xc0000005
#define IN_PAGE_ERROR 0xc0000006
#define FAST_FAIL 0xc0000409
#define THROWN_BY_MSVC 0xe06d7363

static void describe_windows_exception(struct target *target, const struct exception *exception)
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
    static const struct named_code accesses[] = {{0, "read"}, {1, "write"}, {8, "execute"}};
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
    unspool_dump_info *dump = &target->dump;
    uint32_t code = exception->code;
    uint64_t kind = exception->parameters[0];
    dump->crash_reason = NAME_IN(names, code);
    if (code == ACCESS_VIOLATION || code == IN_PAGE_ERROR) {
        if (exception->parameter_count >= 2) {
            dump->crash_detail = NAME_IN(accesses, kind);
            set_address(target, exception->parameters[1]);
        }
        return;
    }
    if (code == FAST_FAIL && exception->parameter_count)
        dump->crash_detail = name_or_number(target, NAME_AT(fast_fails, kind), "fast fail", kind);
    if (code == THROWN_BY_MSVC)
        dump->crash_detail = "a C++ exception";
    set_address(target, exception->address);
}

/* ---- macOS and iOS ---- */

enum {
    EXC_BAD_ACCESS = 1,
    EXC_BAD_INSTRUCTION = 2,
    EXC_ARITHMETIC = 3,
    EXC_SOFTWARE = 5,
    EXC_BREAKPOINT = 6,
    EXC_CRASH = 10,
    EXC_I386_GPFLT = 13,
};

static const char *name_of_mach_code(uint32_t type, uint32_t code, bool is_arm)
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

static void describe_mach_exception(struct target *target, const struct exception *exception)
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
    static const char *const signals[] = {
        [3] = "SIGQUIT", [4] = "SIGILL",  [5] = "SIGTRAP",  [6] = "SIGABRT", [8] = "SIGFPE",
        [9] = "SIGKILL", [10] = "SIGBUS", [11] = "SIGSEGV", [12] = "SIGSYS"};
    unspool_dump_info *dump = &target->dump;
    uint32_t type = exception->code, code = exception->flags;
    /* Crashpad gives the exception behind an EXC_CRASH. A signal that was sent has none. */
    if (!type && exception->parameter_count >= 2 && exception->parameters[0] == EXC_CRASH) {
        uint32_t signal = (uint8_t)(exception->parameters[1] >> 24);
        dump->crash_reason = names[EXC_CRASH];
        dump->crash_detail = name_or_number(target, NAME_AT(signals, signal), "signal", signal);
        return;
    }
    bool is_arm = target->arch == UNSPOOL_ARCH_AARCH64 || target->arch == UNSPOOL_ARCH_ARM;
    dump->crash_reason = NAME_AT(names, type);
    if (code)
        dump->crash_detail =
            name_or_number(target, name_of_mach_code(type, code, is_arm), "code", code);
    if (type != EXC_BAD_ACCESS || code != EXC_I386_GPFLT)
        set_address(target, exception->address);
}

void us_describe_crash(struct target *target, const struct exception *exception)
{
    /* The codes by which Breakpad and Crashpad mark a dump that was asked for. */
    static const uint32_t requests[] = {
        [SYSTEM_LINUX] = UINT32_MAX, [SYSTEM_WINDOWS] = 0x517a7ed, [SYSTEM_APPLE] = 0x43507378};
    if (exception->code == requests[target->system])
        return;
    if (target->system == SYSTEM_WINDOWS)
        describe_windows_exception(target, exception);
    else if (target->system == SYSTEM_APPLE)
        describe_mach_exception(target, exception);
    else
        describe_signal(target, exception);
    target->dump.crash_reason =
        name_or_number(target, target->dump.crash_reason, "exception", exception->code);
}
