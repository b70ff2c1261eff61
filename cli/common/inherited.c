/* What we inherit from our parent: signals that are ignored or blocked, and closed descriptors. */
#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

#include "cli.h"

/* The signals whose handling we change before `record` forks its command. */
static const int changed_signals[] = {SIGPIPE, SIGBUS, SIGCHLD};

static struct sigaction inherited_actions[sizeof changed_signals / sizeof *changed_signals];
static sigset_t inherited_mask;

/*
 * The first file that we open would take a closed stream's number, and messages would go into it.
 * A stand-in fails every read and write as a closed descriptor does, and is closed again by exec.
 */
static void reserve_standard_descriptors(void)
{
    for (int descriptor = STDIN_FILENO; descriptor <= STDERR_FILENO; descriptor++) {
        if (fcntl(descriptor, F_GETFD) < 0)
            (void)!open("/", O_PATH | O_CLOEXEC);
    }
}

void set_up_process(void)
{
    reserve_standard_descriptors();
    for (size_t i = 0; i < sizeof changed_signals / sizeof *changed_signals; i++)
        sigaction(changed_signals[i], NULL, &inherited_actions[i]);
    signal(SIGPIPE, SIG_IGN); /* Writers see EPIPE instead, and stop in good order. */
    signal(SIGCHLD, SIG_DFL); /* Ignoring it would discard our children's exit statuses. */
    survive_shrinking_files(SIG_DFL);

    sigset_t needed;
    sigemptyset(&needed);
    sigaddset(&needed, SIGBUS);
    sigprocmask(SIG_UNBLOCK, &needed, &inherited_mask);
}

void restore_inherited_signals(void)
{
    for (size_t i = 0; i < sizeof changed_signals / sizeof *changed_signals; i++)
        sigaction(changed_signals[i], &inherited_actions[i], NULL);
    sigprocmask(SIG_SETMASK, &inherited_mask, NULL);
}
