/*
 * interrupt ADDRESS[,ADDRESS...] PROGRAM [ARGUMENT...]
 *
 * Lets an x86-64 program's first thread reach each address in turn, and then stops it at each of
 * its next instructions, with all its memory at hand. Prints each stack on a line: its functions,
 * leaf first, and then why it ended.
 */
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>
#include <unspool/symbolize.h>

#include "target.h"

enum {
    MOST_FRAMES = 1000,
    STEPS = 3000,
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

/* Until the next trap. The program gets any other signal. */
static void resume(pid_t pid, enum __ptrace_request how)
{
    int status;
    for (long number = 0; number != SIGTRAP; number = WSTOPSIG(status)) {
        ptrace(how, pid, NULL, number);
        if (waitpid(pid, &status, 0) < 0 || !WIFSTOPPED(status))
            give_up("the program ended too soon");
    }
}

/* By a debug register, as a trap in the code would also be met by threads that are not traced. */
static void run_to(pid_t pid, unsigned long address)
{
    size_t first = offsetof(struct user, u_debugreg[0]);
    size_t control = offsetof(struct user, u_debugreg[7]);
    if (ptrace(PTRACE_POKEUSER, pid, first, address) || ptrace(PTRACE_POKEUSER, pid, control, 1L))
        give_up("there are no hardware breakpoints");
    resume(pid, PTRACE_CONT);
    ptrace(PTRACE_POKEUSER, pid, control, 0L);
}

int main(int argc, char **argv)
{
    static struct target target;
    static struct map symbolizers;
    pid_t pid = argc > 2 ? fork() : -1;
    if (pid == 0 && ptrace(PTRACE_TRACEME, 0, NULL, NULL) == 0)
        execv(argv[2], argv + 2);
    int status;
    if (pid <= 0 || waitpid(pid, &status, 0) < 0 || !WIFSTOPPED(status))
        give_up("usage: interrupt ADDRESS[,ADDRESS...] PROGRAM [ARGUMENT...]");
    ptrace(PTRACE_SETOPTIONS, pid, NULL, PTRACE_O_EXITKILL);
    target_attach(&target, pid);
    for (char *next = argv[1]; *next; next += *next != '\0')
        run_to(pid, strtoul(next, &next, 0));
    unspool_walker *walker = unspool_walker_new(NULL, NULL);
    for (unsigned step = 0; step < STEPS; step++) {
        print_stack(&target, walker, &symbolizers);
        resume(pid, PTRACE_SINGLESTEP);
    }
    unspool_walker_free(walker);
    kill(pid, SIGKILL);
    waitpid(pid, NULL, 0);
    return 0;
}
