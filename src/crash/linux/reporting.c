/* Making a report on a stack of our own, and surviving a fault or a hang on the way. */
#include <setjmp.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/error.h"
#include "base/posix/clock.h"
#include "crash/linux/linux.h"
#include "crash/linux/signal_stack.h"

enum {
    REPORT_STACK_SIZE = 2 << 20,
};

static char *report_stack, *nested_signal_stack;
static struct crash_report report;
static const siginfo_t *crash_signal;
static sigjmp_buf *volatile innermost_step;

/* A report runs on a stack of ours, as the thread's signal stack may be as small as SIGSTKSZ. */
void us_call_on_stack(void (*function)(void), char *top);

#if defined(__x86_64__)
#define CALL_ON_STACK "push %rbp; mov %rsp, %rbp; mov %rsi, %rsp; call *%rdi; leave; ret"
#elif defined(__i386__)
#define CALL_ON_STACK "push %ebp; mov %esp, %ebp; mov 12(%ebp), %esp; call *8(%ebp); leave; ret"
#elif defined(__aarch64__)
#define CALL_ON_STACK                                                                              \
    "stp x29, x30, [sp, -16]!; mov x29, sp; mov sp, x1; blr x0; mov sp, x29; ldp x29, x30, [sp], " \
    "16; ret"
#else
#define CALL_ON_STACK "push {r4, lr}; mov r4, sp; mov sp, r1; blx r0; mov sp, r4; pop {r4, pc}"
#endif

__asm__(".pushsection .text; .p2align 2; .globl us_call_on_stack; .hidden us_call_on_stack;"
        ".type us_call_on_stack, %function; us_call_on_stack:" CALL_ON_STACK
        "; .size us_call_on_stack, . - us_call_on_stack; .popsection");

bool us_crash_map_stacks(unspool_error *error)
{
    report_stack = report_stack ? report_stack : us_map_stack(REPORT_STACK_SIZE);
    nested_signal_stack =
        nested_signal_stack ? nested_signal_stack : us_map_stack(SIGNAL_STACK_SIZE);
    return (report_stack && nested_signal_stack) || us_fail_memory(error);
}

/* ---- Steps that may fail ---- */

bool us_crash_try(crash_step_fn *step, struct crash_report *of, void *context)
{
    sigjmp_buf here, *outer = innermost_step;
    if (sigsetjmp(here, true)) {
        innermost_step = outer;
        return false;
    }
    innermost_step = &here;
    step(of, context);
    innermost_step = outer;
    return true;
}

void us_crash_escape(void)
{
    if (innermost_step)
        siglongjmp(*innermost_step, 1);
}

/* Interrupts this thread at intervals. Older C libraries' timer_create() allocates. */
static int start_watchdog(uint64_t milliseconds)
{
    struct {
        union sigval value;
        int signal, method, thread, unused[sizeof(struct sigevent) / sizeof(int)];
    } event = {{0}, us_crash_own_signal(), SIGEV_THREAD_ID, (int)us_crash_thread_id(), {0}};
    long seconds = (long)((milliseconds + EXTRA_MILLISECONDS_FOR_ADDRESSES) * MILLISECOND / SECOND);
    long interval_and_start[] = {seconds, 0, seconds, 0};
    int timer;
    if (!event.signal || syscall(SYS_timer_create, CLOCK_MONOTONIC, &event, &timer) != 0)
        return -1;
    syscall(SYS_timer_settime, timer, 0, interval_and_start, NULL);
    return timer;
}

/* ---- The report ---- */

static void write_addresses(struct crash_report *of, void *context)
{
    (void)context;
    us_crash_write_heading(of, crash_signal);
    if (!of->has_lost_output)
        us_crash_write_addresses(of);
}

static void write_outcome(struct crash_report *of, void *outcome)
{
    us_crash_write_outcome(of, *(enum naming_outcome *)outcome);
}

static void run_watched(crash_step_fn *step, void *context)
{
    us_crash_limit_output(report.settings->timeout_milliseconds);
    int watchdog = start_watchdog(report.settings->timeout_milliseconds);
    report.has_lost_output |= !us_crash_try(step, &report, context);
    if (watchdog >= 0)
        syscall(SYS_timer_delete, watchdog);
}

static void write_report(void)
{
    /* The kernel would put a nested signal on top of the first, as we have left that stack. */
    stack_t nested = {.ss_sp = nested_signal_stack, .ss_size = SIGNAL_STACK_SIZE}, before;
    bool has_swapped = sigaltstack(&nested, &before) == 0;
    sigset_t blocked;
    us_crash_fill_report_mask(&blocked);
    pthread_sigmask(SIG_SETMASK, &blocked, NULL);

    us_crash_open_output(report.settings);
    run_watched(write_addresses, NULL);
    if (!report.has_lost_output && !(report.settings->flags & UNSPOOL_CRASH_NO_NAMES)) {
        us_crash_limit_output(report.settings->timeout_milliseconds);
        enum naming_outcome outcome = us_crash_name_in_child(&report);
        if (outcome != NAMING_DONE)
            run_watched(write_outcome, &outcome);
    }
    us_crash_close_output();

    sigfillset(&blocked);
    pthread_sigmask(SIG_SETMASK, &blocked, NULL);
    before.ss_flags &= ~SS_ONSTACK;
    before.ss_size = before.ss_flags & SS_DISABLE ? SIGNAL_STACK_SIZE : before.ss_size;
    if (has_swapped)
        sigaltstack(&before, NULL);
}

void us_crash_report(const siginfo_t *signal, const void *context)
{
    us_crash_begin_report(&report, context);
    crash_signal = signal;
    innermost_step = NULL;
    us_call_on_stack(write_report, report_stack + REPORT_STACK_SIZE);
}
