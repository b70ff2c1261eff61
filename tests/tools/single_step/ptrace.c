/*
 * single_step [--loader] PROGRAM [ARGUMENT...]
 *
 * Runs an x86-64 or x86 program one instruction at a time, from its entry point or from the
 * loader's. Once the program handles SIGUSR2, that interrupts it every so often.
 */
#include <elf.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>
#include <unspool/locate.h>

#include "judge.h"

enum {
    STEPS_BETWEEN_SIGNALS = 97,
    LARGEST_COPY = 8 << 10,
    PAGE = 4096,
};

struct tracee {
    pid_t pid;
    int memory;
    struct user_regs_struct regs;
    struct judge judge;
    unspool_locator *locator;
    struct dict modules;
    bool takes_interrupts;
    unsigned open_handlers;
};

static size_t word_size(const struct tracee *tracee)
{
    enum {
        COMPATIBILITY_SEGMENT = 0x23
    };
    return tracee->regs.cs == COMPATIBILITY_SEGMENT ? 4 : 8;
}

static int open_in_proc(const struct tracee *tracee, const char *name, int flags)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/%s", tracee->pid, name);
    int descriptor = open(path, flags);
    if (descriptor < 0)
        give_up(path);
    return descriptor;
}

static size_t read_memory(const struct tracee *tracee, uint64_t address, void *out, size_t size)
{
    ssize_t got = pread(tracee->memory, out, size, (off_t)address);
    return got < 0 ? 0 : (size_t)got;
}

/* As in a recording, what lies just below sp is not to be had. */
static bool read_beyond_copy(void *context, uint64_t address, void *out, size_t size)
{
    const struct tracee *tracee = context;
    return tracee->regs.rsp - 1 - address >= PAGE &&
           read_memory(tracee, address, out, size) == size;
}

static void read_mappings(struct tracee *tracee)
{
    FILE *maps = fdopen(open_in_proc(tracee, "maps", O_RDONLY), "r");
    for (char line[4096], *rest; fgets(line, sizeof line, maps);) {
        unspool_mapping mapping = {.size = sizeof mapping, .start = strtoull(line, &rest, 16)};
        mapping.end = strtoull(rest + 1, &rest, 16);
        const char *path = strpbrk(rest, "/[");
        if (rest[3] != 'x' || !path)
            continue;
        mapping.file_offset = strtoull(rest + 5, NULL, 16);
        struct dict_entry *entry = us_dict_intern(
            &tracee->modules, (struct bytes){(const uint8_t *)path, strcspn(path, "\n")});
        if (word_size(tracee) == 4 && strcmp(entry->key, "[vdso]") == 0) {
            static uint8_t image[16 << 10];
            size_t size = read_memory(tracee, mapping.start, image,
                                      MIN(sizeof image, mapping.end - mapping.start));
            entry->value.pointer = unspool_module_from_image("[vdso32]", image, size, NULL, NULL);
        }
        if (!entry->value.pointer)
            entry->value.pointer =
                unspool_locate_module(tracee->locator, entry->key, NULL, 0, NULL, NULL);
        mapping.module = entry->value.pointer;
        mapping.tag = entry->key;
        unspool_space_map(tracee->judge.space, &mapping, NULL);
    }
    fclose(maps);
}

static void check(struct tracee *tracee)
{
    static uint8_t stack[LARGEST_COPY];
    const struct user_regs_struct *r = &tracee->regs;
    unspool_registers registers = {(1 << 17) - 1,
                                   {r->rax, r->rdx, r->rcx, r->rbx, r->rsi, r->rdi, r->rbp, r->rsp,
                                    r->r8, r->r9, r->r10, r->r11, r->r12, r->r13, r->r14, r->r15,
                                    r->rip}};
    if (word_size(tracee) == 4)
        registers = (unspool_registers){
            (1 << 9) - 1, {r->rax, r->rcx, r->rdx, r->rbx, r->rsp, r->rbp, r->rsi, r->rdi, r->rip}};
    unspool_snapshot snapshot = {
        .size = sizeof snapshot,
        .arch = word_size(tracee) == 4 ? UNSPOOL_ARCH_X86 : UNSPOOL_ARCH_X86_64,
        .space = tracee->judge.space,
        .registers = &registers,
        .stack = stack,
        .stack_size = read_memory(tracee, r->rsp, stack, sizeof stack),
        .stack_address = r->rsp,
        .read = read_beyond_copy,
        .read_context = tracee,
    };
    judge_check(&tracee->judge, &snapshot, r->rip);
}

/* Returns the signal that stopped the program, or 0 if it has exited. */
static int wait_for_stop(struct tracee *tracee)
{
    int status;
    if (waitpid(tracee->pid, &status, 0) < 0 || WIFSIGNALED(status) ||
        (WIFEXITED(status) && WEXITSTATUS(status)))
        give_up("the program failed");
    if (WIFEXITED(status))
        return 0;
    ptrace(PTRACE_GETREGS, tracee->pid, NULL, &tracee->regs);
    return WSTOPSIG(status);
}

static int resume(struct tracee *tracee, enum __ptrace_request how, long signal_number)
{
    if (ptrace(how, tracee->pid, NULL, signal_number) != 0)
        give_up("ptrace failed");
    return wait_for_stop(tracee);
}

static void run_to_entry_point(struct tracee *tracee)
{
    int auxv = open_in_proc(tracee, "auxv", O_RDONLY);
    uint64_t pair[2] = {0};
    while (pair[0] != AT_ENTRY && read(auxv, pair, sizeof pair) == sizeof pair)
        continue;
    close(auxv);
    uint8_t original, breakpoint = 0xcc;
    if (!read_memory(tracee, pair[1], &original, 1) ||
        pwrite(tracee->memory, &breakpoint, 1, (off_t)pair[1]) != 1 ||
        resume(tracee, PTRACE_CONT, 0) != SIGTRAP ||
        pwrite(tracee->memory, &original, 1, (off_t)pair[1]) != 1)
        give_up("the entry point was not reached");
    tracee->regs.rip = pair[1];
    ptrace(PTRACE_SETREGS, tracee->pid, NULL, &tracee->regs);
}

static void push_return_address(struct tracee *tracee)
{
    struct shadow_frame frame = {0, tracee->regs.rsp + word_size(tracee), UNSPOOL_ADDRESS_RETURN};
    read_memory(tracee, tracee->regs.rsp, &frame.address, word_size(tracee));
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
    if (before->rax == SYS_rt_sigreturn) {
        tracee->judge.depth--;
        tracee->open_handlers--;
    } else if (before->rax == SYS_rt_sigaction && before->rdi == SIGUSR2) {
        tracee->takes_interrupts = before->rsi != 0;
    } else if (before->rax == SYS_mmap) {
        read_mappings(tracee);
    }
}

/* Returns false once the program has exited. */
static bool step(struct tracee *tracee)
{
    static const uint8_t prefixes[] = {0x2e, 0x3e, 0x64, 0x65, 0x66, 0x67, 0xf2, 0xf3};
    uint8_t code[18] = {0}, *opcode = code;
    read_memory(tracee, tracee->regs.rip, code, 15);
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
    else if (signal_number && opcode[0] == 0x0f && opcode[1] == 0x05)
        follow_system_call(tracee, &before);
    return signal_number != 0;
}

static void start(struct tracee *tracee, char **command)
{
    share_one_processor();
    tracee->pid = fork();
    if (tracee->pid == 0) {
        dup2(STDERR_FILENO, STDOUT_FILENO);
        if (ptrace(PTRACE_TRACEME, 0, NULL, NULL) == 0)
            execv(command[0], command);
        _exit(1);
    }
    wait_for_stop(tracee);
    ptrace(PTRACE_SETOPTIONS, tracee->pid, NULL, (long)PTRACE_O_EXITKILL);
    tracee->memory = open_in_proc(tracee, "mem", O_RDWR);
}

int main(int argc, char **argv)
{
    static struct tracee tracee;
    bool steps_loader = argc > 1 && strcmp(argv[1], "--loader") == 0;
    if (argc < 2 + steps_loader)
        give_up("usage: single_step [--loader] PROGRAM [ARGUMENT...]");
    judge_init(&tracee.judge);
    tracee.locator = unspool_locator_new(NULL, NULL);
    start(&tracee, argv + 1 + steps_loader);
    if (!steps_loader)
        run_to_entry_point(&tracee);
    read_mappings(&tracee);

    unsigned countdown = STEPS_BETWEEN_SIGNALS;
    do {
        check(&tracee);
        if (tracee.takes_interrupts && !tracee.open_handlers && !--countdown) {
            kill(tracee.pid, SIGUSR2);
            countdown = STEPS_BETWEEN_SIGNALS;
        }
    } while (step(&tracee));

    judge_finish(&tracee.judge);
    for (struct dict_entry *entry = tracee.modules.newest; entry; entry = entry->older)
        unspool_module_close(entry->value.pointer);
    us_dict_free(&tracee.modules);
    unspool_locator_free(tracee.locator);
    return 0;
}
