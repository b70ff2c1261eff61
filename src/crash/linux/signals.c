/* Taking the fatal signals, and passing each on to whatever would have had it. */
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#include "base/error.h"
#include "crash/linux/linux.h"
#include "self/memory.h"

static struct fatal_signal {
    int number;
    bool is_taken;
    /* Whether the earlier handler is expected to recover, so that it runs before any report. */
    atomic_bool goes_first;
    struct sigaction earlier;
} fatal_signals[] = {
    {.number = SIGSYS}, {.number = SIGILL},  {.number = SIGTRAP}, {.number = SIGFPE},
    {.number = SIGBUS}, {.number = SIGSEGV}, {.number = SIGABRT},
};

static void handle_signal(int number, siginfo_t *signal, void *context);

static bool is_handler(const struct sigaction *action)
{
    return action->sa_handler != SIG_DFL && action->sa_handler != SIG_IGN;
}

static struct sigaction present_action(int number)
{
    struct sigaction action = {0};
    sigaction(number, NULL, &action);
    return action;
}

static NOINLINE bool is_handled(int number)
{
    struct sigaction action = present_action(number);
    return is_handler(&action);
}

static NOINLINE void restore_default(int number)
{
    sigaction(number, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
}

int us_crash_own_signal(void)
{
    for (size_t i = 0; i < COUNT_OF(fatal_signals); i++) {
        if (present_action(fatal_signals[i].number).sa_sigaction == handle_signal)
            return fatal_signals[i].number;
    }
    return 0;
}

void us_crash_fill_report_mask(sigset_t *blocked)
{
    sigfillset(blocked);
    for (size_t i = 0; i < COUNT_OF(fatal_signals); i++)
        sigdelset(blocked, fatal_signals[i].number);
}

static void leave_child(int number)
{
    (void)number;
    us_crash_escape();
    _exit(NAMING_CRASHED);
}

void us_crash_note_child(void)
{
    struct sigaction action = {.sa_handler = leave_child, .sa_flags = SA_ONSTACK};
    for (size_t i = 0; i < COUNT_OF(fatal_signals); i++)
        sigaction(fatal_signals[i].number, &action, NULL);
}

/* ---- Dying ---- */

/* False under qemu-user, which takes a queued fault for its own. It also refuses this prctl. */
static bool can_queue_faults(void)
{
    return prctl(PR_GET_SECCOMP) >= 0;
}

/* Whether returning will raise the signal again. Other threads may have mapped its address. */
static bool will_recur(const siginfo_t *signal)
{
    if (was_sent(signal) || signal->si_signo == SIGTRAP || signal->si_signo == SIGSYS)
        return false;
    if (signal->si_signo != SIGSEGV && signal->si_signo != SIGBUS)
        return true;
    bool is_of_instruction =
        signal->si_code <= (signal->si_signo == SIGSEGV ? SEGV_ACCERR : BUS_OBJERR);
    return (is_of_instruction && !us_is_readable((uintptr_t)signal->si_addr, 1)) ||
           !can_queue_faults();
}

/* The signal comes once the handler has returned, so a core has the registers of the crash. */
static void die_on_return(siginfo_t *signal, ucontext_t *context)
{
    int number = signal->si_signo;
    restore_default(number);
    sigdelset(&context->uc_sigmask, number);
    if (!will_recur(signal) &&
        syscall(SYS_rt_tgsigqueueinfo, getpid(), us_crash_thread_id(), number, signal) != 0)
        raise(number);
}

/* ---- Handling ---- */

#if defined(__BIONIC__) /* It cannot cancel threads. */
#define pthread_setcancelstate(state, before) (void)(before)
#endif

/* What a turn changes in its thread. */
struct thread_state {
    sigset_t mask;
    int cancel_state;
};

static void begin_turn(struct thread_state *before)
{
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before->mask);
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &before->cancel_state);
    us_crash_take_turn();
}

/* Leaves all signals blocked, so that the first to come after the handler is the fatal one. */
static NOINLINE void report_death(const siginfo_t *signal, const void *context)
{
    begin_turn(&(struct thread_state){0});
    us_crash_report(signal, context);
    us_crash_end_turn(true);
}

/* Of threads that crash at once, only the first reports, as its earlier handler may exit. */
static NOINLINE bool report_before_earlier(struct fatal_signal *fatal, const siginfo_t *signal,
                                           const void *context)
{
    struct thread_state before;
    begin_turn(&before);
    bool has_reported = !fatal->goes_first;
    if (has_reported)
        us_crash_report(signal, context);
    fatal->goes_first = fatal->number != SIGABRT; /* abort() goes on if its handler returns. */
    us_crash_end_turn(false);
    pthread_setcancelstate(before.cancel_state, NULL);
    pthread_sigmask(SIG_SETMASK, &before.mask, NULL);
    return has_reported;
}

/*
 * An overflow of the signal stack must not go to the earlier handler: the kernel would begin that
 * stack anew for each further fault, without end.
 */
static bool overflows_signal_stack(const siginfo_t *signal, const ucontext_t *context)
{
    return signal->si_signo == SIGSEGV && !was_sent(signal) && context->uc_stack.ss_size &&
           (uintptr_t)context->uc_stack.ss_sp - (uintptr_t)signal->si_addr - 1 < PROBED_PAGE;
}

/*
 * Nothing tells whether a handler will recover or exit, and it may never return. So the report
 * comes first, unless the process has survived this signal before.
 */
static void pass_on(struct fatal_signal *fatal, siginfo_t *signal, void *context, int saved_errno)
{
    bool has_reported = false;
    if (fatal->goes_first)
        us_crash_await_others(); /* An exit would cut their report short. */
    else
        has_reported = report_before_earlier(fatal, signal, context);
    if ((unsigned)fatal->earlier.sa_flags & SA_RESETHAND)
        restore_default(fatal->number);
    errno = saved_errno;
    if (fatal->earlier.sa_flags & SA_SIGINFO)
        fatal->earlier.sa_sigaction(fatal->number, signal, context);
    else
        fatal->earlier.sa_handler(fatal->number);
    saved_errno = errno;
    if (!has_reported && !is_handled(fatal->number))
        report_death(signal, context);
    errno = saved_errno;
}

static void handle_signal(int number, siginfo_t *signal, void *context)
{
    int saved_errno = errno;
    struct fatal_signal *fatal = fatal_signals;
    while (fatal->number != number)
        fatal++;
    if (us_crash_is_reporting()) {
        if (!was_sent(signal) || signal->si_code == SI_TIMER || signal->si_pid == getpid())
            us_crash_escape();
        if (!was_sent(signal))
            restore_default(number);
    } else if (is_handler(&fatal->earlier) && !overflows_signal_stack(signal, context)) {
        pass_on(fatal, signal, context, saved_errno);
        return;
    } else if (fatal->earlier.sa_handler != SIG_IGN || !was_sent(signal)) {
        report_death(signal, context);
        die_on_return(signal, context);
    }
    errno = saved_errno;
}

/* ---- Installing ---- */

/* Go's and HotSpot's handlers recover from faults as a matter of course, and have these flags. */
static bool is_like_a_runtimes(const struct sigaction *action)
{
    return action->sa_flags & SA_SIGINFO && action->sa_flags & SA_RESTART &&
           sigismember(&action->sa_mask, SIGINT) == 1;
}

static bool take_signal(struct fatal_signal *fatal, uint32_t flags)
{
    struct sigaction earlier = present_action(fatal->number);
    fatal->goes_first = fatal->number != SIGABRT &&
                        (fatal->goes_first || flags & UNSPOOL_CRASH_EARLIER_HANDLERS_FIRST ||
                         (!fatal->is_taken && is_like_a_runtimes(&earlier)));
    /* A handler that came after ours may call ours, and so ours must not call it. */
    if (fatal->is_taken && is_handler(&earlier))
        return true;
    fatal->earlier = earlier;
    /* With the earlier handler's mask and flags, the kernel makes things as that expects them. */
    struct sigaction action = {.sa_sigaction = handle_signal, .sa_flags = SA_RESTART};
    if (is_handler(&earlier)) {
        action.sa_mask = earlier.sa_mask;
        action.sa_flags = earlier.sa_flags & (SA_RESTART | SA_NODEFER);
    }
    action.sa_flags |= SA_SIGINFO | SA_ONSTACK;
    fatal->is_taken = sigaction(fatal->number, &action, NULL) == 0;
    return fatal->is_taken;
}

void us_crash_stay_loaded(void)
{
    Dl_info own;
    if (dladdr(fatal_signals, &own) &&
        !dlopen(own.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE))
        dlerror();
}

bool us_crash_set_handlers(const struct crash_settings *settings, unspool_error *error)
{
    if (!us_crash_map_stacks(error))
        return false;
    /* Other threads run on during a report, and their exit() must not cut it short. */
    if (!fatal_signals[0].is_taken && atexit(us_crash_await_others) != 0)
        return us_fail_memory(error);
    for (size_t i = 0; i < COUNT_OF(fatal_signals); i++) {
        if (!take_signal(&fatal_signals[i], settings->flags))
            return us_fail_errno(error, "sigaction");
    }
    if (!(settings->flags & UNSPOOL_CRASH_NO_THREAD_HOOK))
        us_crash_watch_new_threads();
    return true;
}
