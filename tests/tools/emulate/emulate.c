/*
 * emulate [--sign] PROGRAM [INPUT]
 *
 * Runs a program of any format that needs no system, and judges a walk at its every instruction.
 * Its entry point is `int entry(const void *input, size_t size)`, and must return 0. With --sign,
 * aarch64 really signs pointers, and some return address must have been signed. A program
 * that has macOS's _sigtramp is also sent a signal when it first comes to each address.
 */
#include <inttypes.h>
#include <stdio.h>

#include "base/file.h"
#include "judge.h"
#include "xnu.h"

enum {
    CHECKED_VISITS = 3, /* To each address. Later ones seldom show anything new. */
    MOST_INSTRUCTIONS = 200000000,
};

struct site {
    uint8_t transfer, visits;
};

struct emulation {
    struct machine machine;
    struct judge judge;
    struct xnu xnu;
    struct map sites;
    struct arena arena;
    uint64_t instruction_count;
    bool has_just_returned, has_signed;
};

static struct site *site_at(struct emulation *emulation, uint64_t address, size_t size)
{
    struct site *site = us_map_get(&emulation->sites, address);
    if (site)
        return site;
    site = us_arena_alloc(&emulation->arena, sizeof *site);
    if (!site || !us_map_put(&emulation->sites, address, site))
        give_up("out of memory");
    *site = (struct site){(uint8_t)machine_classify(&emulation->machine, address, size), 0};
    return site;
}

static void check(struct emulation *emulation, uint64_t pc)
{
    struct machine *machine = &emulation->machine;
    uint64_t *values = machine->target.registers.value;
    machine_take_registers(machine);
    values[machine->arch->pc] = pc;
    emulation->has_signed |= machine->arch->signs_addresses && values[UNSPOOL_AARCH64_LR] >> 48;
    judge_check(&emulation->judge, pc);
}

static bool diverts_for_signal(struct emulation *emulation, uint64_t pc, bool is_new)
{
    struct xnu *xnu = &emulation->xnu;
    if (xnu->interrupted && pc == xnu->sigreturn) {
        xnu_resume(xnu, &emulation->machine);
        emulation->judge.depth -= 2; /* The trampoline's frame, and the interrupted one. */
        return true;
    }
    if (!xnu->trampoline || xnu->interrupted || !is_new || !emulation->judge.depth)
        return false;
    judge_push(&emulation->judge, (struct shadow_frame){pc, .kind = UNSPOOL_ADDRESS_PC});
    xnu_send_signal(xnu, &emulation->machine);
    return true;
}

static void before_instruction(uc_engine *engine, uint64_t pc, uint32_t size, void *context)
{
    (void)engine;
    struct emulation *emulation = context;
    struct judge *judge = &emulation->judge;
    if (++emulation->instruction_count == MOST_INSTRUCTIONS)
        give_up("the program does not end");
    if (emulation->has_just_returned &&
        (!judge->depth || judge->shadow[--judge->depth].address != pc))
        give_up("a return does not match its call");
    emulation->has_just_returned = false;
    struct site *site = site_at(emulation, pc, size);
    bool is_new = !site->visits;
    if (site->visits < CHECKED_VISITS || emulation->xnu.interrupted) {
        site->visits = (uint8_t)MIN(site->visits + 1, CHECKED_VISITS);
        check(emulation, pc);
    }
    if (diverts_for_signal(emulation, pc, is_new))
        return;
    if (site->transfer == TRANSFER_CALL)
        judge_push(judge, (struct shadow_frame){pc + size, .kind = UNSPOOL_ADDRESS_RETURN});
    emulation->has_just_returned = site->transfer == TRANSFER_RETURN;
}

int main(int argc, char **argv)
{
    static struct emulation emulation;
    struct machine *machine = &emulation.machine;
    bool signs = argc > 1 && strcmp(argv[1], "--sign") == 0;
    argv += signs;
    struct bytes input = {0};
    if (argc - signs < 2 || (argv[2] && !us_file_map(argv[2], &input, NULL)))
        give_up("usage: emulate [--sign] PROGRAM [INPUT]");
    machine_init(machine, argv[1], input, signs);
    us_file_unmap(input);
    xnu_init(&emulation.xnu, machine, signs);
    judge_init(&emulation.judge, &machine->target);
    emulation.judge.tells_guesses_apart = true;

    uc_hook hook;
    machine_check(uc_hook_add(machine->engine, &hook, UC_HOOK_CODE,
                              __extension__(void *) before_instruction, &emulation, 1, 0));
    uc_err status = uc_emu_start(machine->engine, machine->start, machine->stop, 0, 0);
    if (status)
        fprintf(stderr, "at %" PRIx64 ": ", machine_get(machine, machine->arch->pc));
    machine_check(status);
    if (machine_get(machine, machine->arch->pc) != machine->stop ||
        (uint32_t)machine_get(machine, 0))
        give_up("the program failed");
    if (signs && !emulation.has_signed)
        give_up("no return address was signed");
    judge_finish(&emulation.judge);
    us_map_free(&emulation.sites);
    us_arena_free(&emulation.arena);
    machine_free(machine);
    return 0;
}
