/* The Arm instruction set. */
#include "unwind/arch/arm/decode.h"

void us_arm_transfer(struct instruction *out, struct transfer transfer)
{
    unsigned base = transfer.base == PC ? REGISTER_UNKNOWN : transfer.base;
    int32_t offset = transfer.indexing ? 0 : transfer.offset;
    if (transfer.indexing == INDEX_BEFORE)
        add_effect(out, EFFECT_SET, base, base, transfer.offset);
    for (uint32_t bits = transfer.registers | (uint32_t)transfer.later_registers << 16; bits;
         bits &= bits - 1, offset += 4) {
        unsigned number = (unsigned)__builtin_ctz(bits) % 16;
        if (transfer.is_load && number == PC) {
            out->flow = base == SP ? FLOW_RETURN : FLOW_INDIRECT;
            number = base == SP ? LR : REGISTER_UNKNOWN;
        }
        add_effect(out, transfer.is_load ? EFFECT_LOAD : EFFECT_STORE, number, base, offset);
    }
    if (transfer.indexing == INDEX_AFTER)
        add_effect(out, EFFECT_SET, base, base, transfer.offset);
}

bool us_arm_decode_multiple(uint32_t word, struct instruction *out)
{
    bool goes_up = bits_of(word, 23, 1), writes_back = bits_of(word, 21, 1);
    if ((word & 0x0e400000) != 0x08000000 || goes_up == bits_of(word, 24, 1))
        return false;
    int32_t size = 4 * __builtin_popcount(word & 0xffff);
    us_arm_transfer(out, (struct transfer){bits_of(word, 20, 1), bits_of(word, 16, 4),
                                           !goes_up      ? -size
                                           : writes_back ? size
                                                         : 0,
                                           !writes_back ? INDEX_NONE
                                           : goes_up    ? INDEX_AFTER
                                                        : INDEX_BEFORE,
                                           (uint16_t)word, 0});
    return true;
}

bool us_arm_decode_vector_stack(uint32_t word, struct instruction *out)
{
    if ((word & 0x0e2f0e00) != 0x0c2d0a00)
        return false;
    int64_t size = 4 * (word & 0xff);
    add_effect(out, EFFECT_SET, SP, SP, bits_of(word, 23, 1) ? size : -size);
    return true;
}

void us_arm_set(struct instruction *out, unsigned result, unsigned first, int64_t offset)
{
    if (result == PC) {
        out->flow = first == LR && !offset ? FLOW_RETURN : FLOW_INDIRECT;
        out->is_switch = first == REGISTER_UNKNOWN;
    } else {
        add_effect(out, EFFECT_SET, result, first == PC ? REGISTER_UNKNOWN : first, offset);
    }
}

void us_arm_make_conditional(struct instruction *out)
{
    out->effect_count = 0;
    out->clobbered = 0;
    if (out->flow != FLOW_CALL && out->flow != FLOW_BRANCH)
        out->flow = out->flow == FLOW_JUMP ? FLOW_BRANCH : FLOW_NEXT;
}

static void decode_load_or_store(uint32_t word, bool is_pair, struct instruction *out)
{
    int32_t offset = (int32_t)(is_pair ? bits_of(word, 8, 4) << 4 | (word & 15) : word & 0xfff);
    struct transfer transfer = {
        .is_load = is_pair ? !bits_of(word, 5, 1) : bits_of(word, 20, 1),
        .base = !is_pair && bits_of(word, 25, 1) ? REGISTER_UNKNOWN : bits_of(word, 16, 4),
        .offset = bits_of(word, 23, 1) ? offset : -offset,
        .indexing = !bits_of(word, 24, 1)  ? INDEX_AFTER
                    : bits_of(word, 21, 1) ? INDEX_BEFORE
                                           : INDEX_NONE,
        .registers = (uint16_t)((is_pair ? 3U : 1U) << bits_of(word, 12, 4)),
    };
    us_arm_transfer(out, transfer);
}

static void decode_arithmetic(uint32_t word, struct instruction *out)
{
    enum {
        SUB = 2,
        ADD = 4,
        FIRST_TEST = 8,
        LAST_TEST = 11,
        MOV = 13
    };
    unsigned operation = bits_of(word, 21, 4), result = bits_of(word, 12, 4),
             first = bits_of(word, 16, 4);
    unsigned rotation = 2 * bits_of(word, 8, 4);
    int64_t constant = (uint32_t)(((uint64_t)(word & 0xff) << 32 | (word & 0xff)) >> rotation);
    bool is_constant = bits_of(word, 25, 1), is_register = !is_constant && !bits_of(word, 4, 8);
    if (is_constant && (operation == ADD || operation == SUB))
        us_arm_set(out, result, first, operation == ADD ? constant : -constant);
    else if (operation == MOV && (is_constant || is_register))
        us_arm_set(out, result, is_constant ? REGISTER_ZERO : word & 15,
                   is_constant ? constant : 0);
    else if ((word & 0x0ff00000) == 0x03000000) /* movw */
        us_arm_set(out, result, REGISTER_ZERO, first << 12 | (word & 0xfff));
    else if (is_register && result != PC && (operation == ADD || operation == SUB))
        add_effect(out, operation == ADD ? EFFECT_ADD : EFFECT_SUBTRACT, result, first, word & 15);
    else if ((operation < FIRST_TEST || operation > LAST_TEST) &&
             (is_constant || (word & 0x90) != 0x90))
        us_arm_set(out, result, REGISTER_UNKNOWN, 0);
}

void us_arm_decode(struct cursor *code, uint64_t link_address, struct instruction *out)
{
    enum {
        ALWAYS = 14,
        UNCONDITIONAL_SPACE = 15
    };
    uint32_t word = cursor_u32(code), condition = word >> 28;
    if (bits_of(word, 25, 3) == 5) {
        out->flow =
            bits_of(word, 24, 1) || condition == UNCONDITIONAL_SPACE ? FLOW_CALL : FLOW_JUMP;
        out->target = link_address + 8 + (uint64_t)sign_extend(word, 24) * 4;
    } else if (condition == UNCONDITIONAL_SPACE) {
        return;
    } else if ((word & 0x0fffffd0) == 0x012fff10) {
        out->flow = bits_of(word, 5, 1) ? FLOW_CALL
                    : (word & 15) == LR ? FLOW_RETURN
                                        : FLOW_INDIRECT;
    } else if ((word & 0xfff000f0) == 0xe7f000f0) {
        out->flow = FLOW_STOP;
    } else if ((word & 0x0e5000d0) == 0x004000d0) {
        decode_load_or_store(word, true, out);
    } else if (bits_of(word, 26, 2) == 1 && !bits_of(word, 22, 1) &&
               (word & 0x02000010) != 0x02000010) {
        decode_load_or_store(word, false, out);
    } else if (bits_of(word, 26, 2) == 0) {
        decode_arithmetic(word, out);
    } else if (!us_arm_decode_multiple(word, out)) {
        us_arm_decode_vector_stack(word, out);
    }
    if (condition < ALWAYS)
        us_arm_make_conditional(out);
}
