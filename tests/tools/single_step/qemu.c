/*
 * qemu_step QEMU PROGRAM SOCKET
 *
 * Runs a static aarch64 or Arm program under qemu-user, one instruction at a time. It speaks GDB's
 * remote protocol, over a socket that qemu makes at the path given.
 */
#include <inttypes.h>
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

enum {
    CHUNK = 1024,
    MOST_CHUNKS = 16,
};

struct guest {
    FILE *replies;
    char reply[1 << 16];
    const struct arch *arch;
    unspool_registers registers;
    struct judge judge;
    /* The memory that was read at this step. */
    struct {
        uint64_t address;
        uint8_t data[CHUNK];
    } chunks[MOST_CHUNKS];
    size_t chunk_count;
};

static const char *ask(struct guest *guest, const char *request)
{
    unsigned sum = 0;
    for (const char *at = request; *at; at++)
        sum += (uint8_t)*at;
    dprintf(fileno(guest->replies), "$%s#%02x", request, sum % 256);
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
    send(fileno(guest->replies), "+", 1, MSG_NOSIGNAL);
    return guest->reply;
}

static void take_hex(const char *digits, void *out, size_t size)
{
    for (size_t i = 0; i < size; i++, digits += 2)
        ((uint8_t *)out)[i] = (uint8_t)((digits[0] % 16 + digits[0] / 64 * 9) << 4 |
                                        (digits[1] % 16 + digits[1] / 64 * 9));
}

/* As in a recording, what lies below sp is not to be had. */
static bool read_memory(void *context, uint64_t address, void *out, size_t size)
{
    struct guest *guest = context;
    uint64_t start = address - address % CHUNK;
    if (address < guest->registers.value[guest->arch->sp] || address + size > start + CHUNK)
        return false;
    size_t i = 0;
    while (i < guest->chunk_count && guest->chunks[i].address != start)
        i++;
    if (i == guest->chunk_count) {
        char request[64];
        snprintf(request, sizeof request, "m%" PRIx64 ",%x", start, CHUNK);
        if (i == MOST_CHUNKS || strlen(ask(guest, request)) != 2 * CHUNK)
            return false;
        guest->chunks[guest->chunk_count++].address = start;
        take_hex(guest->reply, guest->chunks[i].data, CHUNK);
    }
    memcpy(out, guest->chunks[i].data + (address - start), size);
    return true;
}

/* GDB numbers the general registers as DWARF does. */
static void read_registers(struct guest *guest)
{
    const char *digits = ask(guest, "g");
    size_t word = guest->arch->word_size;
    guest->registers = (unspool_registers){.known = (UINT64_C(2) << guest->arch->pc) - 1};
    for (size_t number = 0; number <= guest->arch->pc; number++)
        take_hex(digits + 2 * word * number, &guest->registers.value[number], word);
    guest->chunk_count = 0;
}

/* The link register may be left over from a call, when a branch lies just before that call. */
static bool follows_call(const struct guest *guest, uint64_t from, uint64_t link)
{
    uint64_t address;
    const unspool_module *module = unspool_space_find(guest->judge.space, from, &address);
    struct cursor code = cursor_over(us_object_bytes_at(module->binary, address));
    bool is_thumb =
        guest->arch->has_thumb && (guest->registers.value[guest->arch->return_column] & 1);
    return !is_thumb || link - from == (cursor_u16(&code) >= 0xe800 ? 4 : 2);
}

/* A call is a jump that leaves the next instruction's address in the link register. */
static void follow_step(struct guest *guest, const unspool_registers *before)
{
    const struct arch *arch = guest->arch;
    struct judge *judge = &guest->judge;
    const uint64_t *now = guest->registers.value, from = before->value[arch->pc];
    uint64_t link = now[arch->return_column] & ~UINT64_C(1);
    const struct shadow_frame *top = judge->depth ? &judge->shadow[judge->depth - 1] : NULL;
    bool has_jumped = now[arch->pc] != link && now[arch->pc] - from > 4;
    if (top && now[arch->pc] == top->address && now[arch->sp] == top->sp)
        judge->depth--;
    else if (has_jumped && (link == from + 4 || link == from + 2) &&
             follows_call(guest, from, link))
        judge_push(judge, (struct shadow_frame){link, now[arch->sp], UNSPOOL_ADDRESS_RETURN});
}

static void start(struct guest *guest, char **argv)
{
    if (fork() == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        dup2(STDERR_FILENO, STDOUT_FILENO);
        execlp(argv[1], argv[1], "-cpu", "max", "-g", argv[3], argv[2], NULL);
        _exit(1);
    }
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s", argv[3]);
    int connection = socket(AF_UNIX, SOCK_STREAM, 0);
    for (int tries = 0; connect(connection, (struct sockaddr *)&address, sizeof address) != 0;
         tries++) {
        if (tries == 3000)
            give_up("qemu did not start");
        usleep(10000);
    }
    guest->replies = fdopen(connection, "r");
}

int main(int argc, char **argv)
{
    static struct guest guest;
    unspool_module *module = argc == 4 ? unspool_module_open(argv[2], NULL, NULL) : NULL;
    if (!module)
        give_up("usage: qemu_step QEMU PROGRAM SOCKET");
    guest.arch = us_arch(unspool_module_arch(module));
    judge_init(&guest.judge);
    for (size_t i = 0; i < module->binary->segments.count; i++) {
        const struct segment *segment = &module->binary->segments.items[i];
        unspool_mapping mapping = {sizeof mapping,
                                   segment->link_address,
                                   segment->link_address + segment->memory_size,
                                   segment->file_offset,
                                   module,
                                   argv[2]};
        if (segment->executable)
            unspool_space_map(guest.judge.space, &mapping, NULL);
    }
    unspool_snapshot snapshot = {sizeof snapshot,     unspool_module_arch(module),
                                 guest.judge.space,   &guest.registers,
                                 .read = read_memory, .read_context = &guest};
    share_one_processor();
    start(&guest, argv);
    for (read_registers(&guest);;) {
        unspool_registers before = guest.registers;
        judge_check(&guest.judge, &snapshot, before.value[guest.arch->pc]);
        if (strncmp(ask(&guest, "s"), "T05", 3) != 0)
            break;
        read_registers(&guest);
        follow_step(&guest, &before);
    }
    if (strncmp(guest.reply, "W00", 3) != 0)
        give_up("the program failed");
    fclose(guest.replies);
    wait(NULL);
    judge_finish(&guest.judge);
    unspool_module_close(module);
    return 0;
}
