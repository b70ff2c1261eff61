/*
 * single_step [--loader] PROGRAM [ARGUMENT...]
 *
 * Runs an x86-64 or x86 program one instruction at a time, from its entry point or from the
 * loader's. Once the program handles SIGUSR2, that interrupts it every so often.
 */
#include <elf.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

#include "judge.h"

enum {
    STEPS_BETWEEN_SIGNALS = 97,
};

struct tracee {
    struct target target;
    struct user_regs_struct regs;
    struct judge judge;
    bool takes_interrupts;
    unsigned open_handlers;
};

static size_t word_size(const struct tracee *tracee)
{
    return tracee->target.arch == UNSPOOL_ARCH_X86 ? 4 : 8;
}

/* Returns the signal that stopped the program, or 0 if it has exited. */
static int wait_for_stop(struct tracee *tracee)
{
    int status;
    if (waitpid(tracee->target.pid, &status, 0) < 0 || WIFSIGNALED(status) ||
        (WIFEXITED(status) && WEXITSTATUS(status)))
        give_up("the program failed");
    if (WIFEXITED(status))
        return 0;
    ptrace(PTRACE_GETREGS, tracee->target.pid, NULL, &tracee->regs);
    target_take_registers(&tracee->target, &tracee->regs);
    return WSTOPSIG(status);
}

static int resume(struct tracee *tracee, enum __ptrace_request how, long signal_number)
{
    if (ptrace(how, tracee->target.pid, NULL, signal_number) != 0)
        give_up("ptrace failed");
    return wait_for_stop(tracee);
}

static void run_to_entry_point(struct tracee *tracee)
{
    int auxv = target_open(&tracee->target, "auxv", O_RDONLY);
    uint64_t pair[2] = {0};
    while (pair[0] != AT_ENTRY && read(auxv, pair, sizeof pair) == sizeof pair)
        continue;
    close(auxv);
    uint8_t original, breakpoint = 0xcc;
    if (!target_read(&tracee->target, pair[1], &original, 1) ||
        pwrite(tracee->target.memory, &breakpoint, 1, (off_t)pair[1]) != 1 ||
        resume(tracee, PTRACE_CONT, 0) != SIGTRAP ||
        pwrite(tracee->target.memory, &original, 1, (off_t)pair[1]) != 1)
        give_up("the entry point was not reached");
    tracee->regs.rip = pair[1];
    ptrace(PTRACE_SETREGS, tracee->target.pid, NULL, &tracee->regs);
}

static void push_return_address(struct tracee *tracee)
{
    struct shadow_frame frame = {0, tracee->regs.rsp + word_size(tracee), UNSPOOL_ADDRESS_RETURN};
    target_read(&tracee->target, tracee->regs.rsp, &frame.address, word_size(tracee));
    judge_push(&tracee->judge, frame);
}

static void enter_handler(struct tracee *tracee, int signal_number)
{
    judge_push(&tracee->judge,
               (struct shadow_frame){tracee->regs.rip, tracee->regs.rsp, UNSPOOL_ADDRESS_PC});
    if (resume(tracee, PTRACE_SINGLESTEP, signal_number) != SIGTRAP)
        give_up("a handler was not entered");
    push_return_address(tracee);
    tracee->open_handlers++;
}

static void follow_system_call(struct tracee *tracee, const struct user_regs_struct *before)
{
    enum {
        I386_SIGRETURN = 119,
        I386_RT_SIGRETURN = 173,
        I386_RT_SIGACTION = 174,
        I386_MMAP = 192
    };
    bool is_wide = word_size(tracee) == 8;
    uint64_t call = before->rax, first = is_wide ? before->rdi : before->rbx,
             second = is_wide ? before->rsi : before->rcx;
    if (is_wide ? call == SYS_rt_sigreturn : call == I386_SIGRETURN || call == I386_RT_SIGRETURN) {
        tracee->judge.depth--;
        tracee->open_handlers--;
    } else if (call == (is_wide ? SYS_rt_sigaction : I386_RT_SIGACTION) && first == SIGUSR2) {
        tracee->takes_interrupts = second != 0;
    } else if (call == (is_wide ? SYS_mmap : I386_MMAP)) {
        target_read_mappings(&tracee->target);
    }
}

/* syscall, sysenter and int $0x80 */
static bool is_system_call(const uint8_t *opcode)
{
    return (opcode[0] == 0x0f && (opcode[1] == 0x05 || opcode[1] == 0x34)) ||
           (opcode[0] == 0xcd && opcode[1] == 0x80);
}

/* Returns false once the program has exited. */
static bool step(struct tracee *tracee)
{
    static const uint8_t prefixes[] = {0x2e, 0x3e, 0x64, 0x65, 0x66, 0x67, 0xf2, 0xf3};
    uint8_t code[18] = {0}, *opcode = code;
    target_read(&tracee->target, tracee->regs.rip, code, 15);
    while (memchr(prefixes, *opcode, sizeof prefixes) ||
           ((*opcode & 0xf0) == 0x40 && word_size(tracee) == 8))
        opcode++;

    struct user_regs_struct before = tracee->regs;
    int signal_number = resume(tracee, PTRACE_SINGLESTEP, 0);
    if (signal_number == SIGCHLD)
        return true;
    if (signal_number && signal_number != SIGTRAP)
        enter_handler(tracee, signal_number);
    else if ((*opcode == 0xe8 && memcmp(opcode + 1, "\0\0\0", 4) != 0) ||
             (*opcode == 0xff && (opcode[1] >> 3 & 7) == 2))
        push_return_address(tracee);
    else if (*opcode == 0xc3 || *opcode == 0xc2)
        tracee->judge.depth--;
    else if (signal_number && is_system_call(opcode))
        follow_system_call(tracee, &before);
    return signal_number != 0;
}

static void start(struct tracee *tracee, char **command)
{
    share_one_processor();
    tracee->target.pid = fork();
    if (tracee->target.pid == 0) {
        dup2(STDERR_FILENO, STDOUT_FILENO);
        if (ptrace(PTRACE_TRACEME, 0, NULL, NULL) == 0)
            execv(command[0], command);
        _exit(1);
    }
    wait_for_stop(tracee);
    ptrace(PTRACE_SETOPTIONS, tracee->target.pid, NULL, (long)PTRACE_O_EXITKILL);
    target_attach(&tracee->target, tracee->target.pid);
}

int main(int argc, char **argv)
{
    static struct tracee tracee;
    bool steps_loader = argc > 1 && strcmp(argv[1], "--loader") == 0;
    if (argc < 2 + steps_loader)
        give_up("usage: single_step [--loader] PROGRAM [ARGUMENT...]");
    judge_init(&tracee.judge, &tracee.target);
    start(&tracee, argv + 1 + steps_loader);
    if (!steps_loader)
        run_to_entry_point(&tracee);
    target_read_mappings(&tracee.target);

    unsigned countdown = STEPS_BETWEEN_SIGNALS;
    do {
        target_take_registers(&tracee.target, &tracee.regs);
        judge_check(&tracee.judge, tracee.regs.rip);
        if (tracee.takes_interrupts && !tracee.open_handlers && !--countdown) {
            kill(tracee.target.pid, SIGUSR2);
            countdown = STEPS_BETWEEN_SIGNALS;
        }
    } while (step(&tracee));

    judge_finish(&tracee.judge);
    target_free(&tracee.target);
    return 0;
}
