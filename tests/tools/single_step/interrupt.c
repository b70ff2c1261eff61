/*
 * interrupt PROGRAM [ARGUMENT...]
 *
 * Stops an x86-64 program's first thread every so often, with all its memory at hand. Prints each
 * stack on a line: its functions, leaf first, and then why it ended.
 */
#include <signal.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>
#include <unspool/symbolize.h>

#include "target.h"

enum {
    MOST_FRAMES = 1000,
    MOST_SECONDS = 60
};

static void print_stack(struct target *target, unspool_walker *walker, struct map *symbolizers)
{
    struct user_regs_struct registers;
    ptrace(PTRACE_GETREGS, target->pid, NULL, &registers);
    target_take_registers(target, &registers);
    target_read_mappings(target);
    unspool_snapshot snapshot = target_snapshot(target);
    unspool_walk_begin(walker, &snapshot);
    unspool_end end;
    unsigned depth = 0;
    for (unspool_frame frame; !(end = unspool_walk_next(walker, &frame));) {
        if (++depth > MOST_FRAMES)
            give_up("a stack does not end");
        uint64_t address;
        unspool_module *module =
            unspool_space_find(target->space, frame.address - frame.kind, &address);
        unspool_source_info info = {0};
        if (module && !us_map_get(symbolizers, (uintptr_t)module))
            us_map_put(symbolizers, (uintptr_t)module, unspool_symbolizer_new(module, NULL, NULL));
        if (module)
            unspool_symbolize(us_map_get(symbolizers, (uintptr_t)module), address,
                              UNSPOOL_WANT_SYMBOL, NULL, 0, &info);
        printf("%s;", info.symbol ? info.symbol : "?");
    }
    puts(unspool_end_name(end));
}

/* Returns false if something else happened first. */
static bool step(pid_t pid, unsigned count, int *status)
{
    while (count--) {
        ptrace(PTRACE_SINGLESTEP, pid, NULL, NULL);
        if (waitpid(pid, status, 0) < 0 || !WIFSTOPPED(*status) || WSTOPSIG(*status) != SIGTRAP)
            return false;
    }
    return true;
}

int main(int argc, char **argv)
{
    static struct target target;
    static struct map symbolizers;
    pid_t pid = argc > 1 ? fork() : -1;
    if (pid == 0 && ptrace(PTRACE_TRACEME, 0, NULL, NULL) == 0)
        execv(argv[1], argv + 1);
    int status;
    if (pid <= 0 || waitpid(pid, &status, 0) < 0 || !WIFSTOPPED(status))
        give_up("usage: interrupt PROGRAM [ARGUMENT...]");
    ptrace(PTRACE_SETOPTIONS, pid, NULL, PTRACE_O_EXITKILL);
    alarm(MOST_SECONDS);
    target_attach(&target, pid);
    unspool_walker *walker = unspool_walker_new(NULL, NULL);
    for (unsigned entries = 0, was_signalled = false; WIFSTOPPED(status);) {
        long signal_number = WSTOPSIG(status);
        bool is_ours = signal_number == SIGSTOP || signal_number == SIGTRAP;
        /* A stop that waited behind a signal comes at its handler's entry, so go further in. */
        unsigned steps = signal_number == SIGSTOP && was_signalled ? entries++ % 200 : 0;
        if (steps && !step(pid, steps, &status)) {
            ptrace(PTRACE_CONT, pid, NULL, WSTOPSIG(status));
            tgkill(pid, pid, SIGSTOP);
            waitpid(pid, &status, 0);
            continue;
        }
        was_signalled = !is_ours;
        if (signal_number == SIGSTOP)
            print_stack(&target, walker, &symbolizers);
        ptrace(PTRACE_CONT, pid, NULL, is_ours ? 0 : signal_number);
        /* Any other signal came while the last stop was on its way. */
        if (is_ours) {
            usleep(200);
            tgkill(pid, pid, SIGSTOP);
        }
        waitpid(pid, &status, 0);
    }
    unspool_walker_free(walker);
    return status != 0;
}
