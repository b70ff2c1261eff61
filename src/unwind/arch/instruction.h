/* What an instruction of any architecture does, as far as a stack frame is concerned. */
#ifndef UNSPOOL_UNWIND_ARCH_INSTRUCTION_H
#define UNSPOOL_UNWIND_ARCH_INSTRUCTION_H

#include "base/cursor.h"

enum flow {
    FLOW_NEXT,
    FLOW_CALL,
    FLOW_JUMP,
    FLOW_BRANCH,   /* To the target or to the next. */
    FLOW_RETURN,   /* Or a certain tail call: the stack is as it was at the function's entry. */
    FLOW_INDIRECT, /* A switch or a tail call. The target is where a case of the switch may be. */
    FLOW_STOP,     /* A trap, or bytes that are no instruction. */
};

enum effect_kind {
    EFFECT_SET,      /* reg = base + offset */
    EFFECT_LOAD,     /* reg = [base + offset] */
    EFFECT_STORE,    /* [base + offset] = reg */
    EFFECT_ADD,      /* reg = base + the register numbered `offset` */
    EFFECT_SUBTRACT, /* reg = base - the register numbered `offset` */
};

/* Beside the DWARF numbers, these can be read. */
enum {
    REGISTER_ZERO = 62,
    REGISTER_UNKNOWN = 63,
};

enum {
    MOST_EFFECTS = 18, /* Arm can load all its registers at once. */
    POPS_UNKNOWN = -1,
};

struct effect {
    uint8_t kind, reg, base;
    int32_t offset;
};

struct instruction {
    uint8_t flow;
    uint8_t effect_count;
    uint8_t context;    /* The decoder's own, for the next instruction. */
    int32_t pops;       /* What an x86 return takes off the stack beyond its address. */
    bool is_switch;     /* It jumps to a sum, as through a table of offsets. */
    uint32_t cases;     /* The table of words that an x86 jump or load reads, or 0. */
    uint64_t target;    /* A link-time address. */
    uint64_t clobbered; /* Registers that change in other ways, after the effects. */
    struct effect effects[MOST_EFFECTS];
};

/* When a load or a store moves its base register. */
enum indexing {
    INDEX_NONE,
    INDEX_BEFORE,
    INDEX_AFTER,
};

static inline uint32_t bits_of(uint32_t word, unsigned lowest, unsigned count)
{
    return word >> lowest & ((1U << count) - 1);
}

static inline void add_effect(struct instruction *instruction, enum effect_kind kind, unsigned reg,
                              unsigned base, int64_t offset)
{
    if (instruction->effect_count < MOST_EFFECTS)
        instruction->effects[instruction->effect_count++] = (struct effect){
            (uint8_t)kind, (uint8_t)reg,
            (uint8_t)(offset == (int32_t)offset ? base : REGISTER_UNKNOWN), (int32_t)offset};
}

static inline void clobber(struct instruction *instruction, unsigned reg)
{
    instruction->clobbered |= UINT64_C(1) << reg;
}

/* A switch adds an offset to a base and jumps there. `context` remembers the latest such sum. */
static inline void note_sum(struct instruction *instruction, unsigned reg)
{
    instruction->context = (uint8_t)(reg + 1);
}

static inline uint64_t changed_registers(const struct instruction *instruction)
{
    uint64_t changed = instruction->clobbered;
    for (size_t i = 0; i < instruction->effect_count; i++)
        changed |= (uint64_t)(instruction->effects[i].kind != EFFECT_STORE)
                   << instruction->effects[i].reg;
    return changed;
}

static inline void forget_changed_sum(struct instruction *instruction)
{
    if (instruction->context && changed_registers(instruction) >> (instruction->context - 1) & 1)
        instruction->context = 0;
}

static inline void note_jump_through(struct instruction *instruction, unsigned reg)
{
    instruction->is_switch = instruction->context == reg + 1;
}

/*
 * Decodes the instruction at the start of `code`. It is given one that is zero but for the context
 * that the one before it left. Thumb code has odd addresses.
 */
typedef void decode_fn(struct cursor *code, uint64_t link_address, struct instruction *instruction);

#endif
