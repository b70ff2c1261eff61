#include "xnu.h"

#include "unwind/space.h"

enum {
    RED_ZONE = 128,
    SIGINFO_SIZE = 104,
    UCONTEXT_SIZE = 56,
    UC_MCONTEXT = 48,
    EXCEPTION_STATE_SIZE = 16,
    ARM64_MCONTEXT_SIZE = 816,
    X86_64_MCONTEXT_SIZE = 1032,
};

/* It has bit 47 set, which on Linux would be part of the address. */
#define SIGNATURE UINT64_C(0x005a800000000000)

void xnu_init(struct xnu *xnu, const struct machine *machine, bool signs)
{
    *xnu = (struct xnu){.signs = signs};
    unspool_module *program = us_space_region(machine->target.space, machine->entry)->module;
    const struct symbol_list *list = &us_module_symbols(program)->list;
    for (size_t i = 0; i < list->symbols.count; i++) {
        const struct symbol *symbol = &list->symbols.items[i];
        if (strcmp(symbol->name, "_sigtramp") == 0)
            xnu->trampoline = symbol->link_address;
        if (strcmp(symbol->name, "handle_signal") == 0)
            xnu->handler = symbol->link_address;
        if (strcmp(symbol->name, "__sigreturn") == 0)
            xnu->sigreturn = symbol->link_address;
    }
}

static void put_word(struct machine *machine, uint64_t address, uint64_t word)
{
    machine_check(uc_mem_write(machine->engine, address, &word, sizeof word));
}

static void send_on_arm64(const struct xnu *xnu, struct machine *machine)
{
    const uint64_t *values = machine->target.registers.value;
    uint64_t mcontext = (machine->target.sp - RED_ZONE - ARM64_MCONTEXT_SIZE) / 16 * 16;
    uint64_t ucontext = mcontext - UCONTEXT_SIZE;
    put_word(machine, ucontext + UC_MCONTEXT, mcontext);
    for (uint64_t number = 0; number <= UNSPOOL_AARCH64_PC; number++)
        put_word(machine, mcontext + EXCEPTION_STATE_SIZE + 8 * number,
                 values[number] | (xnu->signs && number >= UNSPOOL_AARCH64_FP ? SIGNATURE : 0));
    machine_set(machine, UNSPOOL_AARCH64_SP, ucontext - SIGINFO_SIZE);
    machine_set(machine, 0, xnu->handler);
    machine_set(machine, 4, ucontext);
}

static void send_on_x86_64(const struct xnu *xnu, struct machine *machine)
{
    static const int thread_state[] = {
        UC_X86_REG_RAX, UC_X86_REG_RBX, UC_X86_REG_RCX, UC_X86_REG_RDX, UC_X86_REG_RDI,
        UC_X86_REG_RSI, UC_X86_REG_RBP, UC_X86_REG_RSP, UC_X86_REG_R8,  UC_X86_REG_R9,
        UC_X86_REG_R10, UC_X86_REG_R11, UC_X86_REG_R12, UC_X86_REG_R13, UC_X86_REG_R14,
        UC_X86_REG_R15, UC_X86_REG_RIP,
    };
    uint64_t ucontext = machine->target.sp - RED_ZONE - UCONTEXT_SIZE;
    uint64_t mcontext = (ucontext - SIGINFO_SIZE - X86_64_MCONTEXT_SIZE) / 16 * 16;
    put_word(machine, ucontext + UC_MCONTEXT, mcontext);
    for (size_t i = 0; i < COUNT_OF(thread_state); i++) {
        uint64_t value;
        machine_check(uc_reg_read(machine->engine, thread_state[i], &value));
        put_word(machine, mcontext + EXCEPTION_STATE_SIZE + 8 * i, value);
    }
    machine_set(machine, UNSPOOL_X86_64_RSP, mcontext - 8);
    machine_check(uc_reg_write(machine->engine, UC_X86_REG_RDI, &xnu->handler));
    machine_check(uc_reg_write(machine->engine, UC_X86_REG_R8, &ucontext));
}

void xnu_send_signal(struct xnu *xnu, struct machine *machine)
{
    xnu->interrupted_pc = machine->target.registers.value[machine->arch->pc];
    machine_check(uc_context_alloc(machine->engine, &xnu->interrupted));
    machine_check(uc_context_save(machine->engine, xnu->interrupted));
    if (machine->target.arch == UNSPOOL_ARCH_AARCH64)
        send_on_arm64(xnu, machine);
    else
        send_on_x86_64(xnu, machine);
    machine_set(machine, machine->arch->pc, xnu->trampoline);
}

void xnu_resume(struct xnu *xnu, struct machine *machine)
{
    machine_check(uc_context_restore(machine->engine, xnu->interrupted));
    uc_context_free(xnu->interrupted);
    xnu->interrupted = NULL;
    machine_set(machine, machine->arch->pc, xnu->interrupted_pc);
}
