#include "self/machine.h"

#include "unwind/evaluate.h"

KEPT_WHOLE void us_save_call_site(struct saved_registers *saved)
{
    saved->values[0] = (uintptr_t)__builtin_return_address(0);
    saved->values[1] = (uintptr_t)__builtin_dwarf_cfa();
}

void us_take_saved_registers(const struct saved_registers *saved, unspool_registers *registers)
{
    static const uint8_t numbers[] = NATIVE_SAVED;
    registers->known = 0;
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        register_set(registers, numbers[i], saved->values[i]);
}

uint64_t us_native_address_mask(void)
{
#if defined(__aarch64__)
    /* xpaclri clears the signature's bits, and does nothing where there are none. */
    register uint64_t link __asm__("x30") = UINT64_MAX >> 9;
    __asm__("hint 7" : "+r"(link));
    return link;
#else
    return UINTPTR_MAX - (NATIVE_ARCH == UNSPOOL_ARCH_ARM);
#endif
}
