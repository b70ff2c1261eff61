/* How Linux and minidumps lay out a thread's state. */
#include "threads/target.h"
#include "unwind/evaluate.h"

enum {
    NO = UINT8_MAX, /* A register that no walk needs. */
};

/* A run of words, and the DWARF number of each. With no numbers, they count up from 0. */
struct layout {
    uint16_t offset;
    uint8_t word_size, count;
    const uint8_t *numbers;
};

static void read_layout(struct layout layout, struct bytes bytes, unspool_registers *registers)
{
    struct cursor cursor = cursor_at(bytes, layout.offset);
    for (uint8_t i = 0; i < layout.count; i++) {
        uint8_t number = layout.numbers ? layout.numbers[i] : i;
        uint64_t value = cursor_uint(&cursor, layout.word_size);
        if (number != NO)
            register_set(registers, number, value);
    }
    if (cursor.failed)
        registers->known = 0;
}

void us_read_linux_registers(unspool_arch arch, struct bytes set, unspool_registers *registers)
{
    static const uint8_t x86_64[] = {15, 14, 13, 12, 6, 3,  11, 10, 9,  8,
                                     0,  2,  1,  4,  5, NO, 16, NO, NO, 7};
    static const uint8_t x86[] = {3, 1, 2, 6, 7, 5, 0, NO, NO, NO, NO, NO, 8, NO, NO, 4};
    static const struct layout layouts[] = {
        [UNSPOOL_ARCH_X86_64] = {0, 8, sizeof x86_64, x86_64},
        [UNSPOOL_ARCH_X86] = {0, 4, sizeof x86, x86},
        [UNSPOOL_ARCH_AARCH64] = {0, 8, UNSPOOL_AARCH64_PC + 1, NULL},
        [UNSPOOL_ARCH_ARM] = {0, 4, UNSPOOL_ARM_PC + 1, NULL},
    };
    read_layout(layouts[arch], set, registers);
}

/* Windows' CONTEXT. Breakpad's older record for arm64 has these registers in the same place. */
void us_read_context_record(unspool_arch arch, struct bytes record, unspool_registers *registers)
{
    static const uint8_t x86_64[] = {0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15, 16};
    static const uint8_t x86[] = {7, 6, 3, 2, 1, 0, 5, 8, NO, NO, 4};
    static const struct layout layouts[] = {
        [UNSPOOL_ARCH_X86_64] = {0x78, 8, sizeof x86_64, x86_64},
        [UNSPOOL_ARCH_X86] = {0x9c, 4, sizeof x86, x86},
        [UNSPOOL_ARCH_AARCH64] = {8, 8, UNSPOOL_AARCH64_PC + 1, NULL},
        [UNSPOOL_ARCH_ARM] = {4, 4, UNSPOOL_ARM_PC + 1, NULL},
    };
    read_layout(layouts[arch], record, registers);
}

void us_read_vector_length(struct bytes set, unspool_registers *registers)
{
    struct cursor header = cursor_at(set, 8);
    uint16_t length = cursor_u16(&header);
    if (length)
        register_set(registers, UNSPOOL_AARCH64_VG, length / 8);
}
