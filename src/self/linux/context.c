/* Reading a ucontext_t. */
#include <ucontext.h>

#include "self/machine.h"
#include "unwind/evaluate.h"

void us_take_context(const void *context, unspool_registers *registers)
{
    const mcontext_t *machine = &((const ucontext_t *)context)->uc_mcontext;
    registers->known = 0;
#if defined(__x86_64__) || defined(__i386__)
#if defined(__x86_64__)
    static const uint8_t places[] = {REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI,
                                     REG_RBP, REG_RSP, REG_R8,  REG_R9,  REG_R10, REG_R11,
                                     REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP};
#else
    static const uint8_t places[] = {REG_EAX, REG_ECX, REG_EDX, REG_EBX, REG_ESP,
                                     REG_EBP, REG_ESI, REG_EDI, REG_EIP};
#endif
    for (unsigned number = 0; number < COUNT_OF(places); number++)
        register_set(registers, number, (uintptr_t)machine->gregs[places[number]]);
#elif defined(__aarch64__)
    for (unsigned number = 0; number <= UNSPOOL_AARCH64_LR; number++)
        register_set(registers, number, machine->regs[number]);
    register_set(registers, UNSPOOL_AARCH64_SP, machine->sp);
    register_set(registers, UNSPOOL_AARCH64_PC, machine->pc);
#else
    uint32_t values[UNSPOOL_ARM_PC + 1];
    memcpy(values, (const char *)machine + offsetof(mcontext_t, arm_r0), sizeof values);
    for (unsigned number = 0; number < COUNT_OF(values); number++)
        register_set(registers, number, values[number]);
#endif
}

bool us_is_fetch_fault(const void *context)
{
    const mcontext_t *machine = &((const ucontext_t *)context)->uc_mcontext;
#if defined(__x86_64__)
    return machine->gregs[REG_CR2] == machine->gregs[REG_RIP];
#elif defined(__i386__)
    return machine->cr2 == (uintptr_t)machine->gregs[REG_EIP];
#elif defined(__aarch64__)
    return machine->fault_address == machine->pc;
#else
    return machine->fault_address == machine->arm_pc;
#endif
}
