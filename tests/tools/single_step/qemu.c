/*
 * qemu_step QEMU PLUGIN PROGRAM INPUT [LIBRARY ARCHIVE OFFSET]
 *
 * Runs an aarch64 or Arm program under qemu-user, one instruction at a time. Before each, qemu logs
 * the registers, and PLUGIN (qemu_pause.c) holds it until the stack has been checked. Once the
 * program has taken a signal of its own, SIGUSR2 interrupts it for a while.
 */
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "judge.h"
#include "qemu_pause.h"
#include "unwind/arch/arch.h"
#include "unwind/space.h"

#define GUEST_BASE "0x10000000000"

enum {
    STEPS_BETWEEN_SIGNALS = 29,
    INTERRUPTS = 200,
    SIGNAL_COUNT = 65,
    PAGE = 4096,
};

/* What Linux does differently on the two architectures. */
struct kernel_abi {
    unsigned call_register, sigaction, sigreturn;
    unsigned saved_registers; /* Their offset in the frame of a handler without SA_SIGINFO. */
};

static const struct kernel_abi aarch64_abi = {8, 134, 139, 312}, arm_abi = {7, 174, 119, 32};

struct guest {
    int log, resume;
    const struct arch *arch;
    const struct kernel_abi *abi;
    struct target target;
    struct judge judge;
    bool is_thumb;
    uint64_t handlers[SIGNAL_COUNT];
    size_t open_handlers, handled_count;
};

/*
 * Waits for the next pause. Returns false if the program has exited instead.
 * The log has "NAME=HEX" for each register, in DWARF's order but for aarch64's pc, which is first.
 */
static bool read_registers(struct guest *guest)
{
    enum {
        THUMB_STATE = 1 << 5
    };
    char log[4096];
    size_t size = 0;
    do {
        ssize_t got = read(guest->log, log + size, sizeof log - size);
        if (got <= 0)
            return false;
        size += (size_t)got;
    } while (log[size - 1] != PAUSE_MARK);

    bool is_aarch64 = guest->target.arch == UNSPOOL_ARCH_AARCH64;
    size_t count = guest->arch->pc + 1U;
    unspool_registers *registers = &guest->target.registers;
    *registers = (unspool_registers){.known = (UINT64_C(1) << count) - 1};
    /* An instruction that a signal forestalls is logged too, and so the last entry counts. */
    char *next = log;
    for (char *later; (later = strstr(next + 1, is_aarch64 ? " PC=" : "R00="));)
        next = later;
    for (size_t i = 0; i <= count; i++) {
        if (!(next = strchr(next, '=')))
            give_up("qemu's log lacks a register");
        uint64_t value = strtoull(next + 1, &next, 16);
        if (i < count)
            registers->value[(i + count - is_aarch64) % count] = value;
        else
            guest->is_thumb = !is_aarch64 && (value & THUMB_STATE);
    }
    guest->target.sp = registers->value[guest->arch->sp];
    if (is_aarch64) {
        registers->known |= UINT64_C(1) << UNSPOOL_AARCH64_VG;
        /* The vector length that start() asks for, in words. */
        registers->value[UNSPOOL_AARCH64_VG] = 8;
    }
    return true;
}

static bool run_one_instruction(struct guest *guest)
{
    return write(guest->resume, "", 1) == 1 && read_registers(guest);
}

static uint64_t read_guest_word(const struct guest *guest, uint64_t address)
{
    uint64_t word = 0;
    target_read(&guest->target, address, &word, guest->arch->word_size);
    return word;
}

/* Whether the next instruction is `svc 0`. */
static bool is_at_system_call(const struct guest *guest)
{
    uint32_t code = 0;
    target_read(&guest->target, guest->target.registers.value[guest->arch->pc], &code, sizeof code);
    if (guest->target.arch == UNSPOOL_ARCH_AARCH64)
        return code == 0xd4000001;
    return guest->is_thumb ? (uint16_t)code == 0xdf00 : code == 0xef000000;
}

static bool is_about_to_call(const struct guest *guest, unsigned number)
{
    return guest->target.registers.value[guest->abi->call_register] == number &&
           is_at_system_call(guest);
}

/* The link register may be left over from a call, when a branch lies just before that call. */
static bool follows_call(const struct guest *guest, uint64_t from, uint64_t link_register)
{
    uint16_t first_half = 0;
    target_read(&guest->target, from, &first_half, sizeof first_half);
    bool is_thumb = guest->arch->has_thumb && (link_register & 1);
    return !is_thumb || link_register - 1 - from == (first_half >= 0xe800 ? 4 : 2);
}

/* A call is a jump that leaves the next instruction's address in the link register. */
static void follow_step(struct guest *guest, uint64_t from, const uint64_t *now)
{
    const struct arch *arch = guest->arch;
    struct judge *judge = &guest->judge;
    uint64_t link = now[arch->return_column] & ~UINT64_C(1);
    const struct shadow_frame *top = judge->depth ? &judge->shadow[judge->depth - 1] : NULL;
    bool has_jumped = now[arch->pc] != link && now[arch->pc] - from > 4;
    if (top && now[arch->pc] == top->address && now[arch->sp] == top->sp)
        judge->depth--;
    else if (has_jumped && (link == from + 4 || link == from + 2) &&
             follows_call(guest, from, now[arch->return_column]))
        judge_push(judge, (struct shadow_frame){link, now[arch->sp], UNSPOOL_ADDRESS_RETURN});
}

/* The subjects never call their handlers themselves. */
static bool is_at_handler(const struct guest *guest)
{
    for (size_t i = 0; i < SIGNAL_COUNT; i++) {
        if (guest->handlers[i] == guest->target.registers.value[guest->arch->pc])
            return true;
    }
    return false;
}

/* Only the signal's frame shows where the last instruction led. leave_handler() confirms it. */
static void enter_handler(struct guest *guest, uint64_t from)
{
    const struct arch *arch = guest->arch;
    uint64_t sp = guest->target.sp;
    unspool_registers saved = {0};
    for (size_t i = 0; i <= arch->pc; i++)
        saved.value[i] =
            read_guest_word(guest, sp + guest->abi->saved_registers + i * arch->word_size);
    follow_step(guest, from, saved.value);

    uint64_t link = guest->target.registers.value[arch->return_column] & ~UINT64_C(1);
    judge_push(&guest->judge, (struct shadow_frame){saved.value[arch->pc], saved.value[arch->sp],
                                                    UNSPOOL_ADDRESS_PC});
    judge_push(&guest->judge, (struct shadow_frame){link, sp, UNSPOOL_ADDRESS_RETURN});
    guest->open_handlers++;
    guest->handled_count++;
    if (!us_space_region(guest->target.space, link))
        target_map_code(&guest->target, link - link % PAGE, PAGE, "[sigtramp]");
}

static void leave_handler(struct guest *guest)
{
    const struct shadow_frame *top = &guest->judge.shadow[--guest->judge.depth];
    if (top->kind != UNSPOOL_ADDRESS_PC || top->sp != guest->target.sp ||
        top->address != guest->target.registers.value[guest->arch->pc])
        give_up("a handler did not return to where its signal came");
    guest->open_handlers--;
}

/* Returns false once the program has exited. */
static bool step(struct guest *guest)
{
    const uint64_t *registers = guest->target.registers.value;
    uint64_t from = registers[guest->arch->pc];
    bool is_leaving_handler =
        guest->open_handlers && is_about_to_call(guest, guest->abi->sigreturn);
    if (is_about_to_call(guest, guest->abi->sigaction) && registers[0] < SIGNAL_COUNT &&
        registers[1])
        guest->handlers[registers[0]] = read_guest_word(guest, registers[1]) & ~UINT64_C(1);
    if (!run_one_instruction(guest))
        return false;
    if (is_leaving_handler)
        leave_handler(guest);
    else if (is_at_handler(guest))
        enter_handler(guest, from);
    else
        follow_step(guest, from, registers);
    return true;
}

static void start(struct guest *guest, char **argv)
{
    bool is_aarch64 = guest->target.arch == UNSPOOL_ARCH_AARCH64;
    int log[2], resume[2];
    if (pipe2(log, O_CLOEXEC) != 0 || pipe2(resume, O_CLOEXEC) != 0)
        give_up("no pipe could be made");
    /* Otherwise each side preempts the other as it wakes, before that one has finished its turn. */
    sched_setscheduler(0, SCHED_BATCH, &(struct sched_param){0});
    pid_t pid = fork();
    if (pid == 0) {
        char log_path[32];
        snprintf(log_path, sizeof log_path, "/proc/self/fd/%d", LOG_DESCRIPTOR);
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        dup2(STDERR_FILENO, STDOUT_FILENO);
        dup2(log[1], LOG_DESCRIPTOR);
        dup2(resume[0], RESUME_DESCRIPTOR);
        execlp(argv[1], argv[1], "-cpu", is_aarch64 ? "max,sve-default-vector-length=64" : "max",
               "-B", GUEST_BASE, "-singlestep", "-d", "cpu,nochain", "-D", log_path, "-plugin",
               argv[2], argv[3], argv[4], NULL);
        _exit(1);
    }
    close(log[1]);
    close(resume[0]);
    guest->log = log[0];
    guest->resume = resume[1];
    if (pid < 0 || !read_registers(guest))
        give_up("qemu did not start");
    guest->target.base = strtoull(GUEST_BASE, NULL, 0);
    target_attach(&guest->target, pid);
}

static void run_to_entry_point(struct guest *guest, const char *path)
{
    struct object *program = us_object_open(path, NULL, (struct warner){0}, NULL);
    if (!program)
        give_up("the program cannot be read");
    uint64_t entry_point = program->entry_point & ~UINT64_C(1);
    us_object_close(program);
    while (guest->target.registers.value[guest->arch->pc] != entry_point) {
        if (!run_one_instruction(guest))
            give_up("the entry point was not reached");
    }
}

int main(int argc, char **argv)
{
    static struct guest guest;
    struct target *target = &guest.target;
    if (argc != 5 && argc != 8)
        give_up("usage: qemu_step QEMU PLUGIN PROGRAM INPUT [LIBRARY ARCHIVE OFFSET]");
    if (argc == 8)
        *target = (struct target){
            .library = argv[5], .archive = argv[6], .library_offset = strtoull(argv[7], NULL, 10)};
    target->arch = strstr(argv[1], "aarch64") ? UNSPOOL_ARCH_AARCH64 : UNSPOOL_ARCH_ARM;
    guest.arch = us_arch(target->arch);
    guest.abi = target->arch == UNSPOOL_ARCH_AARCH64 ? &aarch64_abi : &arm_abi;
    share_one_processor();
    start(&guest, argv);
    if (target->library)
        run_to_entry_point(&guest, argv[3]);
    judge_init(&guest.judge, target);
    unsigned countdown = STEPS_BETWEEN_SIGNALS;
    do {
        uint64_t pc = target->registers.value[guest.arch->pc];
        if (!us_space_region(target->space, pc))
            target_read_mappings(target);
        judge_check(&guest.judge, pc);
        /* The signal comes after the instruction. A system call might raise a second with it. */
        if (guest.handled_count && guest.handled_count < INTERRUPTS && !guest.open_handlers &&
            !is_at_system_call(&guest) && !--countdown) {
            kill(target->pid, SIGUSR2);
            countdown = STEPS_BETWEEN_SIGNALS;
        }
    } while (step(&guest));
    int status;
    if (wait(&status) < 0 || status != 0)
        give_up("the program failed");
    if (guest.handled_count && guest.handled_count < INTERRUPTS)
        give_up("too few signals were handled");
    judge_finish(&guest.judge);
    target_free(target);
    return 0;
}
