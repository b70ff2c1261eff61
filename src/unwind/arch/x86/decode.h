/* The layout of an x86 instruction, as volume 2 of Intel's manual gives it. */
#ifndef UNSPOOL_UNWIND_ARCH_X86_DECODE_H
#define UNSPOOL_UNWIND_ARCH_X86_DECODE_H

#include "unwind/arch/instruction.h"

enum {
    X86_NO_BASE = 16, /* The address is absolute, or counts from the pc. */
    X86_INDEXED,      /* It has an index or a segment, so we cannot follow it. */
};

/* Registers have their numbers in the encoding. */
struct x86_fields {
    uint16_t opcode; /* 0x0f and then a byte is 0x1xx. Those of later maps and of VEX are 0x200. */
    uint8_t rex;
    bool is_narrow;   /* It has an operand-size prefix. */
    bool is_memory;   /* `rm` is then the base. */
    bool is_in_table; /* The address is the displacement and four times an index. */
    uint8_t reg, rm;
    int32_t displacement;
    int64_t immediate;
};

static inline unsigned x86_64_dwarf_number(unsigned encoded)
{
    static const uint8_t numbers[] = {0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15};
    return numbers[encoded % COUNT_OF(numbers)];
}

/* The cursor fails if this is no instruction. */
void us_x86_read_fields(struct cursor *code, bool is_64_bit, struct x86_fields *fields);

decode_fn us_x86_64_decode, us_x86_decode;

#endif
