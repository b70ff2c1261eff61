/*
 * stepper COMMAND...: runs the command one instruction at a time from each SIGUSR1 that it raises
 * to the next. Each step is a context switch, so sampling those gives a sample of each instruction.
 */
#include <signal.h>
#include <stdbool.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int count, char **words)
{
    pid_t child = count > 1 ? fork() : -1;
    if (child == 0 && ptrace(PTRACE_TRACEME, 0, 0, 0) == 0)
        execv(words[1], words + 1);
    if (child <= 0)
        return 1;
    bool is_stepping = false;
    int status = 0;
    while (waitpid(child, &status, 0) == child && WIFSTOPPED(status)) {
        long signal = WSTOPSIG(status);
        is_stepping ^= signal == SIGUSR1;
        ptrace(is_stepping ? PTRACE_SINGLESTEP : PTRACE_CONT, child, 0,
               signal == SIGUSR1 || signal == SIGTRAP ? 0 : signal);
    }
    return status != 0;
}
