/* Signals, as events for top's main loop. */
#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "top.h"

static int bell = -1;
static atomic_uint events;
static atomic_int command_group, request_to_quit;

void post_event(enum top_event event)
{
    int saved_errno = errno;
    events |= event;
    (void)!write(bell, &(uint64_t){1}, sizeof(uint64_t));
    errno = saved_errno;
}

unsigned take_events(void)
{
    (void)!read(bell, &(uint64_t){0}, sizeof(uint64_t));
    return atomic_exchange(&events, 0);
}

int quitting_signal(void)
{
    return request_to_quit;
}

void signal_command(int number)
{
    int group = command_group;
    if (group && kill(-group, number) != 0)
        kill(group, number); /* It has not yet made its session. */
}

void forget_command(void)
{
    command_group = 0;
}

static void die(int number)
{
    rescue_terminal();
    signal_command(request_to_quit ? SIGKILL : SIGHUP);
    signal(number, SIG_DFL);
    raise(number);
}

static void on_request_to_quit(int number)
{
    bool is_soon = closely_follows_last_signal();
    int earlier = atomic_exchange(&request_to_quit, number);
    if (earlier && !(earlier == number && is_soon))
        die(number);
    post_event(EVENT_QUIT);
}

static void on_other_signal(int number)
{
    post_event(number == SIGTSTP ? EVENT_SUSPEND : number == SIGCHLD ? EVENT_OTHER : EVENT_RESIZE);
}

static void handle(int number, void (*handler)(int))
{
    sigaction(number, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_RESTART}, NULL);
    sigset_t one;
    sigemptyset(&one);
    sigaddset(&one, number);
    pthread_sigmask(SIG_UNBLOCK, &one, NULL); /* Our parent may have left it blocked. */
}

/* One that is ignored, as under nohup, or that a sanitizer handles, stays so. */
static void handle_if_default(int number, void (*handler)(int))
{
    struct sigaction old;
    if (sigaction(number, NULL, &old) == 0 && old.sa_handler == SIG_DFL)
        handle(number, handler);
}

int catch_signals(pid_t command)
{
    static const int fatal[] = {SIGABRT, SIGALRM, SIGFPE,  SIGILL,  SIGIO,   SIGPROF,   SIGPWR,
                                SIGSEGV, SIGSYS,  SIGTRAP, SIGUSR1, SIGUSR2, SIGVTALRM, SIGXCPU};
    command_group = command;
    if ((bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) < 0)
        return -1;
    for (size_t i = 0; i < sizeof fatal / sizeof *fatal; i++)
        handle_if_default(fatal[i], die);
    for (int number = SIGRTMIN; number <= SIGRTMAX; number++)
        handle_if_default(number, die);
    survive_shrinking_files(die);
    handle(SIGINT, on_request_to_quit);
    handle(SIGTERM, on_request_to_quit);
    handle(SIGQUIT, on_request_to_quit);
    handle_if_default(SIGHUP, on_request_to_quit);
    handle_if_default(SIGTSTP, on_other_signal);
    handle(SIGWINCH, on_other_signal);
    handle(SIGCHLD, on_other_signal);
    signal(SIGXFSZ, SIG_IGN); /* A limit on a saved file's size becomes an error. */
    return bell;
}

void suspend_with_command(void)
{
    signal_command(SIGSTOP); /* In a session of its own, it would ignore SIGTSTP. */
    signal(SIGTSTP, SIG_DFL);
    raise(SIGTSTP);
    handle(SIGTSTP, on_other_signal);
    signal_command(SIGCONT);
}
