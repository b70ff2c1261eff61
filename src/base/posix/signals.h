/* Starting threads that leave signals to the program's own. */
#ifndef UNSPOOL_BASE_POSIX_SIGNALS_H
#define UNSPOOL_BASE_POSIX_SIGNALS_H

#include <signal.h>

/*
 * Returns the old mask. A fault whose signal is blocked kills the process past its handler, and a
 * mapped file that is cut short raises SIGBUS.
 */
static inline sigset_t block_signals_but_faults(void)
{
    sigset_t blocked, old;
    sigfillset(&blocked);
    sigdelset(&blocked, SIGBUS);
    sigdelset(&blocked, SIGSEGV);
    sigdelset(&blocked, SIGSYS);
    pthread_sigmask(SIG_SETMASK, &blocked, &old);
    return old;
}

#endif
