/* The first line of a report: who crashed, and why. */
#include <sys/prctl.h>
#include <unistd.h>

#include "crash/linux/linux.h"

enum {
    LONGEST_THREAD_NAME = 16,
};

#define NAMED(signal, code) \
    {                       \
        signal, code, #code \
    }

/* A code of 0 stands for the signal itself. */
static const struct {
    int signal, code;
    const char *name;
} names[] = {
    {SIGSEGV, 0, "SIGSEGV"},   {SIGBUS, 0, "SIGBUS"},       {SIGILL, 0, "SIGILL"},
    {SIGFPE, 0, "SIGFPE"},     {SIGABRT, 0, "SIGABRT"},     {SIGTRAP, 0, "SIGTRAP"},
    {SIGSYS, 0, "SIGSYS"},     NAMED(SIGSEGV, SEGV_MAPERR), NAMED(SIGSEGV, SEGV_ACCERR),
    NAMED(SIGSEGV, SI_KERNEL), NAMED(SIGBUS, BUS_ADRALN),   NAMED(SIGBUS, BUS_ADRERR),
    NAMED(SIGBUS, BUS_OBJERR), NAMED(SIGILL, ILL_ILLOPC),   NAMED(SIGILL, ILL_ILLOPN),
    NAMED(SIGILL, ILL_PRVOPC), NAMED(SIGFPE, FPE_INTDIV),   NAMED(SIGFPE, FPE_INTOVF),
    NAMED(SIGFPE, FPE_FLTDIV), NAMED(SIGFPE, FPE_FLTOVF),   NAMED(SIGFPE, FPE_FLTUND),
    NAMED(SIGFPE, FPE_FLTINV), NAMED(SIGTRAP, TRAP_BRKPT),  NAMED(SIGTRAP, SI_KERNEL),
};

static void add_name(struct crash_report *report, int signal, int code)
{
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (names[i].signal == signal && names[i].code == code) {
            us_crash_add(report, names[i].name);
            return;
        }
    }
    us_crash_add(report, "code ");
    us_crash_add_decimal(report, (uint64_t)code);
}

void us_crash_write_heading(struct crash_report *report, const siginfo_t *signal)
{
    char name[LONGEST_THREAD_NAME + 1] = "";
    prctl(PR_GET_NAME, name);
    us_crash_add(report, "Thread ");
    us_crash_add_decimal(report, us_crash_thread_id());
    us_crash_add(report, " \"");
    us_crash_add(report, name);
    us_crash_add(report, "\" of process ");
    us_crash_add_decimal(report, us_crash_process_id());
    us_crash_add(report, " crashed: ");
    add_name(report, signal->si_signo, 0);
    if (!was_sent(signal)) {
        us_crash_add(report, " (");
        add_name(report, signal->si_signo, signal->si_code);
        us_crash_add(report, ")");
        if (signal->si_code != SI_KERNEL) {
            us_crash_add(report, " at address 0x");
            us_crash_add_hex(report, (uintptr_t)signal->si_addr, 1);
        }
    } else if (signal->si_code != SI_TIMER && signal->si_pid != getpid()) {
        us_crash_add(report, ", sent by process ");
        us_crash_add_decimal(report, (uint64_t)signal->si_pid);
    }
    us_crash_end_line(report);
}
