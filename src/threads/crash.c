#include "threads/crash.h"

#include <inttypes.h>

#include "names/crashes.h"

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

/* A signal that a process sent has the sender's pid where a fault has its address. */
static void describe_signal(struct target *target, const struct exception *exception)
{
    uint32_t signal = exception->code, code = exception->flags;
    bool is_unsure = exception->may_lack_flags && !code;
    target->dump.crash_reason = us_fatal_signal_name(signal);
    target->dump.crash_detail =
        is_unsure ? "SI_USER or unknown"
                  : name_or_number(target, us_signal_code_name(signal, code), "code", code);
    /* Only the signals of faults have codes of their own. */
    bool can_be_fault = us_signal_code_name(signal, 1) != NULL;
    if (can_be_fault && (is_unsure || (code && code < SENT_BY_KERNEL)))
        set_address(target, exception->address);
}

static void describe_windows_exception(struct target *target, const struct exception *exception)
{
    unspool_dump_info *dump = &target->dump;
    uint32_t code = exception->code;
    uint64_t kind = exception->parameters[0];
    dump->crash_reason = us_windows_exception_name(code);
    if (code == ACCESS_VIOLATION || code == IN_PAGE_ERROR) {
        if (exception->parameter_count >= 2) {
            dump->crash_detail = us_windows_access_name(kind);
            set_address(target, exception->parameters[1]);
        }
        return;
    }
    if (code == FAST_FAIL && exception->parameter_count)
        dump->crash_detail = name_or_number(target, us_fast_fail_name(kind), "fast fail", kind);
    if (code == THROWN_BY_MSVC)
        dump->crash_detail = "a C++ exception";
    set_address(target, exception->address);
}

static void describe_mach_exception(struct target *target, const struct exception *exception)
{
    unspool_dump_info *dump = &target->dump;
    uint32_t type = exception->code, code = exception->flags;
    /* Crashpad gives the exception behind an EXC_CRASH. A signal that was sent has none. */
    if (!type && exception->parameter_count >= 2 && exception->parameters[0] == EXC_CRASH) {
        uint32_t signal = (uint8_t)(exception->parameters[1] >> 24);
        dump->crash_reason = us_mach_exception_name(EXC_CRASH);
        dump->crash_detail = name_or_number(target, us_apple_signal_name(signal), "signal", signal);
        return;
    }
    bool is_arm = target->arch == UNSPOOL_ARCH_AARCH64 || target->arch == UNSPOOL_ARCH_ARM;
    dump->crash_reason = us_mach_exception_name(type);
    if (code)
        dump->crash_detail =
            name_or_number(target, us_mach_code_name(type, code, is_arm), "code", code);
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
