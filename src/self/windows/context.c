/* Reading a CONTEXT. */
#include <windows.h>

#include "self/machine.h"
#include "self/windows/probe.h"
#include "unwind/evaluate.h"

void us_take_context(const void *context, unspool_registers *registers)
{
    const CONTEXT *saved = context;
    const DWORD64 values[] = {saved->Rax, saved->Rdx, saved->Rcx, saved->Rbx, saved->Rsi,
                              saved->Rdi, saved->Rbp, saved->Rsp, saved->R8,  saved->R9,
                              saved->R10, saved->R11, saved->R12, saved->R13, saved->R14,
                              saved->R15, saved->Rip};
    bool has_all = (saved->ContextFlags & CONTEXT_INTEGER) == CONTEXT_INTEGER;
    registers->known = 0;
    for (unsigned number = 0; number < COUNT_OF(values); number++) {
        if (has_all || number == UNSPOOL_X86_64_RSP || number == UNSPOOL_X86_64_RIP)
            register_set(registers, number, values[number]);
    }
}

bool us_is_fetch_fault(const void *context)
{
    return !us_is_executable(((const CONTEXT *)context)->Rip);
}
