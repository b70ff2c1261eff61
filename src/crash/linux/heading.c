/* The first line of a report: who crashed, and why. */
#include <sys/prctl.h>
#include <unistd.h>

#include "crash/linux/linux.h"
#include "names/crashes.h"

enum {
    LONGEST_THREAD_NAME = 16,
};

static void add_name(struct crash_report *report, const char *name, int number)
{
    us_crash_add(report, name ? name : "code ");
    if (!name)
        us_crash_add_decimal(report, (uint64_t)number);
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
    uint32_t number = (uint32_t)signal->si_signo;
    add_name(report, us_fatal_signal_name(number), signal->si_signo);
    if (!was_sent(signal)) {
        us_crash_add(report, " (");
        add_name(report, us_signal_code_name(number, (uint32_t)signal->si_code), signal->si_code);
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
