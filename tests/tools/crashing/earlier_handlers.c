/* Crashes in a program that had a handler of its own first. */
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

#include "crashing.h"

enum {
    EARLIER_STATUS = 42,
};

static char *guarded_page;
static sigjmp_buf recovered;

static void handle_earlier(int number, siginfo_t *details, void *context)
{
    (void)context;
    if (details->si_addr == guarded_page) {
        if (option("jumps"))
            siglongjmp(recovered, 1);
        mprotect(guarded_page, PAGE, PROT_READ | PROT_WRITE);
        return;
    }
    sigset_t blocked;
    pthread_sigmask(SIG_SETMASK, NULL, &blocked);
    check(details->si_addr == nowhere && sigismember(&blocked, SIGUSR1) &&
          !sigismember(&blocked, SIGUSR2));
    if (option("faults"))
        fault();
    say("earlier\n");
    if (option("exits"))
        _exit(EARLIER_STATUS);
    if (!option("once"))
        signal(number, SIG_DFL);
}

static void set_earlier(void)
{
    struct sigaction action = {.sa_sigaction = handle_earlier, .sa_flags = SA_SIGINFO};
    sigaddset(&action.sa_mask, SIGUSR1);
    if (option("like_runtime")) {
        sigaddset(&action.sa_mask, SIGINT);
        action.sa_flags |= SA_RESTART;
    }
    action.sa_flags |=
        (option("once") ? (int)SA_RESETHAND : 0) | (option("nested") ? SA_NODEFER : 0);
    check(sigaction(SIGSEGV, &action, NULL) == 0);
}

FRAME void earlier(void)
{
    set_earlier();
    install();
    fault();
}

FRAME void earlier_at_once(void)
{
    set_earlier();
    at_once();
}

FRAME void touch_guarded_page(void)
{
    check(mprotect(guarded_page, PAGE, PROT_NONE) == 0);
    if (!sigsetjmp(recovered, true))
        *(volatile char *)guarded_page = 1;
}

FRAME void recovers(void)
{
    guarded_page = mmap(NULL, PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    set_earlier();
    install();
    for (int i = 0; i < REPEATS; i++)
        touch_guarded_page();
    say("recovered\n");
    fault();
}

const struct scene earlier_handler_scenes[] = {
    SCENE(earlier),
    SCENE(earlier_at_once),
    SCENE(recovers),
    {0},
};
