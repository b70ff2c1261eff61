/*
 * qemu_step QEMU SOCKET PROGRAM INPUT [LIBRARY ARCHIVE OFFSET]
 *
 * Runs an aarch64 or Arm program under qemu-user, one instruction at a time. It speaks GDB's remote
 * protocol, over a socket that qemu makes at the path given. Once the program has taken a signal of
 * its own, SIGUSR2 interrupts it for a while.
 */
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include "judge.h"
#include "unwind/arch/arch.h"
#include "unwind/space.h"

#define GUEST_BASE "0x10000000000"

enum {
    GDB_SIGTRAP = 5,
    GDB_SIGCHLD = 20,
    GDB_SIGUSR2 = 31,
    STEPS_BETWEEN_SIGNALS = 29,
    INTERRUPTS = 200,
    MOST_OPEN_HANDLERS = 4,
    PAGE = 4096,
};

struct guest {
    FILE *replies;
    char reply[1 << 16];
    const struct arch *arch;
    struct target target;
    struct judge judge;
    unspool_registers interrupted[MOST_OPEN_HANDLERS];
    size_t open_handlers, handled_count;
};

static const char *ask(struct guest *guest, const char *request)
{
    unsigned sum = 0;
    for (const char *at = request; *at; at++)
        sum += (uint8_t)*at;
    /* The plus acknowledges the last reply. Sent with the request, it wakes qemu once. */
    dprintf(fileno(guest->replies), "+$%s#%02x", request, sum % 256);
    int next;
    while ((next = getc_unlocked(guest->replies)) != '$' && next != EOF)
        continue;
    size_t size = 0;
    while ((next = getc_unlocked(guest->replies)) != '#' && next != EOF &&
           size + 1 < sizeof guest->reply)
        guest->reply[size++] = (char)next;
    guest->reply[size] = '\0';
    if (next != '#')
        give_up("qemu stopped answering");
    if (*guest->reply == 'W')
        send(fileno(guest->replies), "+", 1, MSG_NOSIGNAL);
    return guest->reply;
}

static void take_hex(const char *digits, void *out, size_t size)
{
    for (size_t i = 0; i < size; i++, digits += 2)
        ((uint8_t *)out)[i] = (uint8_t)((digits[0] % 16 + digits[0] / 64 * 9) << 4 |
                                        (digits[1] % 16 + digits[1] / 64 * 9));
}

/* GDB numbers the general registers as DWARF does. */
static void read_registers(struct guest *guest)
{
    const char *digits = ask(guest, "g");
    size_t word = guest->arch->word_size;
    unspool_registers *registers = &guest->target.registers;
    *registers = (unspool_registers){.known = (UINT64_C(2) << guest->arch->pc) - 1};
    for (size_t number = 0; number <= guest->arch->pc; number++)
        take_hex(digits + 2 * word * number, &registers->value[number], word);
    guest->target.sp = registers->value[guest->arch->sp];
    if (guest->target.arch == UNSPOOL_ARCH_AARCH64) {
        registers->known |= UINT64_C(1) << UNSPOOL_AARCH64_VG;
        /* The vector length that start() asks for, in words. */
        registers->value[UNSPOOL_AARCH64_VG] = 8;
    }
}

/* The link register may be left over from a call, when a branch lies just before that call. */
static bool follows_call(const struct guest *guest, uint64_t from, uint64_t link)
{
    uint16_t first_half = 0;
    target_read(&guest->target, from, &first_half, sizeof first_half);
    bool is_thumb =
        guest->arch->has_thumb && (guest->target.registers.value[guest->arch->return_column] & 1);
    return !is_thumb || link - from == (first_half >= 0xe800 ? 4 : 2);
}

/* A call is a jump that leaves the next instruction's address in the link register. */
static void follow_step(struct guest *guest, const unspool_registers *before)
{
    const struct arch *arch = guest->arch;
    struct judge *judge = &guest->judge;
    const uint64_t *now = guest->target.registers.value, from = before->value[arch->pc];
    uint64_t link = now[arch->return_column] & ~UINT64_C(1);
    const struct shadow_frame *top = judge->depth ? &judge->shadow[judge->depth - 1] : NULL;
    bool has_jumped = now[arch->pc] != link && now[arch->pc] - from > 4;
    if (top && now[arch->pc] == top->address && now[arch->sp] == top->sp)
        judge->depth--;
    else if (has_jumped && (link == from + 4 || link == from + 2) &&
             follows_call(guest, from, link))
        judge_push(judge, (struct shadow_frame){link, now[arch->sp], UNSPOOL_ADDRESS_RETURN});
}

/* qemu stops only after the handler's first instruction, which may have pushed or signed lr. */
static void enter_handler(struct guest *guest, const unspool_registers *before)
{
    const struct arch *arch = guest->arch;
    uint64_t link = guest->target.registers.value[arch->return_column] & 0xfffffffffffe;
    if (guest->open_handlers == MOST_OPEN_HANDLERS)
        give_up("too many nested signals");
    guest->interrupted[guest->open_handlers++] = *before;
    guest->handled_count++;
    judge_push(&guest->judge, (struct shadow_frame){before->value[arch->pc],
                                                    before->value[arch->sp], UNSPOOL_ADDRESS_PC});
    judge_push(&guest->judge, (struct shadow_frame){link, 0, UNSPOOL_ADDRESS_RETURN});
    if (!us_space_region(guest->target.space, link))
        target_map_code(&guest->target, link - link % PAGE, PAGE, "[sigtramp]");
}

/* The return from a signal also runs the instruction that was interrupted. */
static void follow_step_in_handler(struct guest *guest, const unspool_registers *before)
{
    struct judge *judge = &guest->judge;
    const struct shadow_frame *top = &judge->shadow[judge->depth - 1];
    if (top->kind == UNSPOOL_ADDRESS_PC && guest->target.sp != before->value[guest->arch->sp]) {
        judge->depth--;
        follow_step(guest, &guest->interrupted[--guest->open_handlers]);
    } else if (!top->sp && guest->target.registers.value[guest->arch->pc] == top->address) {
        judge->depth--;
    } else {
        follow_step(guest, before);
    }
}

/* Returns the signal that stopped the program, in GDB's numbering, or 0 if it has exited. */
static uint8_t step(struct guest *guest, uint8_t signal_number)
{
    unspool_registers before = guest->target.registers;
    char request[16] = "s";
    if (signal_number != GDB_SIGTRAP)
        snprintf(request, sizeof request, "vCont;S%02x", signal_number);
    if (*ask(guest, request) != 'T')
        return 0;
    uint8_t stop;
    take_hex(guest->reply + 1, &stop, 1);
    read_registers(guest);
    if (signal_number != GDB_SIGTRAP)
        enter_handler(guest, &before);
    else if (guest->open_handlers)
        follow_step_in_handler(guest, &before);
    else
        follow_step(guest, &before);
    return stop == GDB_SIGCHLD ? GDB_SIGTRAP : stop;
}

static void start(struct guest *guest, char **argv)
{
    bool is_aarch64 = guest->target.arch == UNSPOOL_ARCH_AARCH64;
    pid_t pid = fork();
    if (pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        dup2(STDERR_FILENO, STDOUT_FILENO);
        execlp(argv[1], argv[1], "-cpu", is_aarch64 ? "max,sve-default-vector-length=64" : "max",
               "-B", GUEST_BASE, "-g", argv[2], argv[3], argv[4], NULL);
        _exit(1);
    }
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s", argv[2]);
    int connection = socket(AF_UNIX, SOCK_STREAM, 0);
    for (int tries = 0; connect(connection, (struct sockaddr *)&address, sizeof address) != 0;
         tries++) {
        if (tries == 3000)
            give_up("qemu did not start");
        usleep(10000);
    }
    guest->replies = fdopen(connection, "r");
    guest->target.base = strtoull(GUEST_BASE, NULL, 0);
    target_attach(&guest->target, pid);
}

/* The loader has exclusive loads and stores, which never succeed with a step between them. */
static void run_to_entry_point(struct guest *guest, const char *path)
{
    struct object *program = us_object_open(path, NULL, (struct warner){0}, NULL);
    if (!program)
        give_up("the program cannot be read");
    char request[32];
    snprintf(request, sizeof request, "Z0,%llx,4",
             (unsigned long long)(program->entry_point & ~UINT64_C(1)));
    us_object_close(program);
    if (strcmp(ask(guest, request), "OK") != 0 || *ask(guest, "c") != 'T')
        give_up("the entry point was not reached");
    *request = 'z';
    ask(guest, request);
}

int main(int argc, char **argv)
{
    static struct guest guest;
    struct target *target = &guest.target;
    if (argc != 5 && argc != 8)
        give_up("usage: qemu_step QEMU SOCKET PROGRAM INPUT [LIBRARY ARCHIVE OFFSET]");
    if (argc == 8)
        *target = (struct target){
            .library = argv[5], .archive = argv[6], .library_offset = strtoull(argv[7], NULL, 10)};
    target->arch = strstr(argv[1], "aarch64") ? UNSPOOL_ARCH_AARCH64 : UNSPOOL_ARCH_ARM;
    guest.arch = us_arch(target->arch);
    share_one_processor();
    start(&guest, argv);
    if (target->library)
        run_to_entry_point(&guest, argv[3]);
    judge_init(&guest.judge, target);
    read_registers(&guest);
    unsigned countdown = STEPS_BETWEEN_SIGNALS;
    for (uint8_t stop = GDB_SIGTRAP; stop; stop = step(&guest, stop)) {
        uint64_t pc = target->registers.value[guest.arch->pc];
        if (!us_space_region(target->space, pc))
            target_read_mappings(target);
        judge_check(&guest.judge, pc);
        if (guest.handled_count && guest.handled_count < INTERRUPTS && !guest.open_handlers &&
            stop == GDB_SIGTRAP && !--countdown) {
            stop = GDB_SIGUSR2;
            countdown = STEPS_BETWEEN_SIGNALS;
        }
    }
    if (strncmp(guest.reply, "W00", 3) != 0)
        give_up("the program failed");
    fclose(guest.replies);
    wait(NULL);
    judge_finish(&guest.judge);
    target_free(target);
    return 0;
}
