/* What Arm and Thumb share. Encodings are from the Armv7-A manual, A5 and A6. */
#ifndef UNSPOOL_UNWIND_ARCH_ARM_DECODE_H
#define UNSPOOL_UNWIND_ARCH_ARM_DECODE_H

#include "unwind/arch/arch.h"

enum {
    SP = 13,
    LR = 14,
    PC = 15,
};

/* A load or a store of the registers in a list, from the lowest address up. */
struct transfer {
    bool is_load;
    unsigned base;
    int32_t offset;
    enum indexing indexing;
    uint16_t registers;
    uint16_t later_registers; /* Those of a pair may come in either order. */
};

void us_arm_transfer(struct instruction *out, struct transfer transfer);

/* Both sets encode these alike. They return false for other instructions. */
bool us_arm_decode_multiple(uint32_t word, struct instruction *out);
bool us_arm_decode_vector_stack(uint32_t word, struct instruction *out);

/* result = first + offset, where either may be the pc. */
void us_arm_set(struct instruction *out, unsigned result, unsigned first, int64_t offset);

/* Paths go as if a condition were false. Only a branch goes both ways. */
void us_arm_make_conditional(struct instruction *out);

enum instruction_set us_arm_guess_instruction_set(const struct object *binary,
                                                  uint64_t link_address);
bool us_arm_begins_literal_pool(const struct object *binary, uint64_t link_address);

decode_fn us_arm_decode, us_thumb_decode;

#endif
