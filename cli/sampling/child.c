#include "child.h"

#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    EXIT_CANNOT_RUN = 126,
    EXIT_NOT_FOUND = 127,
    MOST_INTERRUPTIONS = 2, /* One for the child, and one for the sampler. */
};

static _Atomic(unspool_sampler *) stopped_sampler;
static void (*_Atomic on_last_interruption)(int);
static atomic_int watched_pid, interruptions, last_interruption;

static void add_variable(struct child *child, const char *name, const char *first,
                         const char *separator, const char *rest)
{
    char **variable = &child->variables[child->variable_count];
    if (child->variable_count < MOST_CHILD_VARIABLES &&
        asprintf(variable, "%s=%s%s%s", name, first, separator, rest) >= 0)
        child->variable_count++;
    else
        child->lacks_variable = true;
}

void set_child_variable(struct child *child, const char *name, const char *value)
{
    add_variable(child, name, value, "", "");
}

void prepend_to_child_variable(struct child *child, const char *name, const char *item,
                               const char *separator)
{
    const char *users = getenv(name);
    add_variable(child, name, item, users && *users ? separator : "", users ? users : "");
}

/* Returns only on failure, with errno set. */
static void execute(const struct child *child, char **words)
{
    for (size_t i = 0; i < child->variable_count; i++) {
        if (putenv(child->variables[i]) != 0)
            return;
    }
    execvp(words[0], words);
}

/*
 * Takes variables, each with its NUL, up to an empty one. Returns false if the recorder gave up, or
 * with errno set if memory ran out.
 */
static bool await_release(int channel)
{
    FILE *stream = fdopen(channel, "r");
    for (errno = stream ? 0 : ENOMEM; stream;) {
        char *variable = NULL;
        ssize_t size = getdelim(&variable, &(size_t){0}, '\0', stream);
        if (size <= 1 || putenv(variable) != 0) {
            free(variable);
            return size == 1;
        }
    }
    return false;
}

static void free_variables(struct child *child)
{
    while (child->variable_count)
        free(child->variables[--child->variable_count]);
}

bool fork_child(struct child *child, char **words, bool keeps_stdout_clear)
{
    int ends[2];
    errno = ENOMEM;
    if (child->lacks_variable || socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0 ||
        (child->pid = fork()) < 0) {
        child->pid = 0;
        fail("%s: %s", words[0], strerror(errno));
        free_variables(child);
        return false;
    }
    close(ends[child->pid != 0]);
    child->name = words[0];
    child->channel = ends[0];
    if (child->pid) {
        free_variables(child);
        return true;
    }

    restore_inherited_signals();
    if (keeps_stdout_clear)
        dup2(STDERR_FILENO, STDOUT_FILENO);
    if (child->prepare)
        child->prepare(child->context);
    bool is_released = await_release(ends[1]);
    if (is_released)
        execute(child, words);
    if (is_released || errno == ENOMEM)
        (void)!write(ends[1], &(int){errno}, sizeof(int));
    _exit(EXIT_NOT_FOUND);
}

int release_child(struct child *child, const char *const *variables)
{
    for (; child->pid && *variables; variables++)
        dprintf(child->channel, "%s%c", *variables, '\0');
    int cause;
    if (!child->pid)
        return 0;
    (void)!write(child->channel, "", 1); /* The child may have failed already. */
    if (read(child->channel, &cause, sizeof cause) != sizeof cause)
        return 0;
    fail("%s: %s", child->name, strerror(cause));
    return cause == ENOENT ? EXIT_NOT_FOUND : cause == ENOMEM ? EXIT_FAILED : EXIT_CANNOT_RUN;
}

int finish_child(struct child *child, int our_status)
{
    if (!child->pid)
        return our_status;
    close(child->channel);
    int status;
    bool has_ended = waitpid(child->pid, &status, interruptions > 1 ? WNOHANG : 0) == child->pid;
    watched_pid = 0;
    if (our_status || (has_ended && WIFEXITED(status)))
        return our_status ? our_status : WEXITSTATUS(status);
    int killer = has_ended ? WTERMSIG(status) : last_interruption;
    if (killer == last_interruption && killer != SIGQUIT) {
        /* A shell leaves its loop only if its command died of the signal. */
        signal(killer, SIG_DFL);
        raise(killer);
    }
    return EXIT_BY_SIGNAL + killer;
}

/* Whether the signal is only the second copy of one request. */
static bool is_echo(int number, const siginfo_t *details)
{
    bool is_soon = closely_follows_last_signal();
    return atomic_exchange(&last_interruption, number) == number && is_soon &&
           details->si_code != SI_KERNEL;
}

/* Several children's signals may merge into one, so a SIGCHLD does not say which have ended. */
static bool has_child_ended(void)
{
    siginfo_t ended = {0};
    int pid = watched_pid;
    return pid && waitid(P_PID, (id_t)pid, &ended, WEXITED | WNOHANG | WNOWAIT) == 0 &&
           ended.si_pid;
}

/* The first interruption is left to the child. A terminal sends it to the child too. */
static void on_signal(int number, siginfo_t *details, __attribute__((unused)) void *context)
{
    if (number != SIGCHLD && is_echo(number, details))
        return;
    int saved_errno = errno;
    unspool_sampler *sampler = stopped_sampler;
    bool ends = number == SIGCHLD ? has_child_ended() : interruptions++ || !watched_pid;
    if (number != SIGCHLD && watched_pid && details->si_code != SI_KERNEL)
        kill(watched_pid, number);
    if (ends && sampler)
        unspool_sampler_stop(sampler);
    if (number != SIGCHLD && interruptions > MOST_INTERRUPTIONS)
        on_last_interruption(number);
    errno = saved_errno;
}

void stop_on_signals(unspool_sampler *sampler, const struct child *child, void (*give_up)(int))
{
    static const int signals[] = {SIGCHLD, SIGINT, SIGTERM, SIGHUP, SIGQUIT};
    struct sigaction action = {.sa_sigaction = on_signal,
                               .sa_flags = SA_SIGINFO | SA_RESTART | SA_NOCLDSTOP},
                     old;
    on_last_interruption = give_up;
    stopped_sampler = sampler;
    watched_pid = child->pid;
    if (!sampler)
        return;
    sigset_t caught;
    sigemptyset(&caught);
    for (size_t i = 0; i < sizeof signals / sizeof *signals; i++) {
        /* Under nohup, SIGHUP stays ignored. */
        if (signals[i] == SIGHUP && sigaction(SIGHUP, NULL, &old) == 0 && old.sa_handler == SIG_IGN)
            continue;
        sigaction(signals[i], &action, NULL);
        sigaddset(&caught, signals[i]);
    }
    pthread_sigmask(SIG_UNBLOCK, &caught, NULL); /* Our parent may have left them blocked. */
    if (has_child_ended())
        unspool_sampler_stop(sampler);
}
