/* The Thumb instruction set. An instruction's context counts what is left of an IT block. */
#include "unwind/arch/arm/decode.h"

static void go_to(struct instruction *out, enum flow flow, uint64_t link_address, int64_t distance)
{
    out->flow = (uint8_t)flow;
    out->target = link_address + 4 + (uint64_t)distance;
}

static void decode_high_registers(uint32_t half, struct instruction *out)
{
    unsigned result = (half & 7) | bits_of(half, 7, 1) << 3, source = bits_of(half, 3, 4);
    if (half >> 8 == 0x47)
        out->flow = result >> 3 ? FLOW_CALL : source == LR ? FLOW_RETURN : FLOW_INDIRECT;
    else if (half >> 8 == 0x46)
        us_arm_set(out, result, source, 0);
    else if (half >> 8 == 0x44 && result == PC)
        out->flow = FLOW_INDIRECT;
    else if (half >> 8 == 0x44)
        add_effect(out, EFFECT_ADD, result, result, source);
}

static void decode_miscellaneous(uint32_t half, uint64_t link_address, struct instruction *out)
{
    if (half >> 8 == 0xb0) {
        add_effect(out, EFFECT_SET, SP, SP, (half & 0x80 ? -4 : 4) * (int64_t)(half & 0x7f));
    } else if ((half & 0xf600) == 0xb400) {
        bool is_pop = bits_of(half, 11, 1);
        us_arm_decode_multiple((is_pop ? 0x08bd0000 : 0x092d0000) | (half & 0xff) |
                                   bits_of(half, 8, 1) << (is_pop ? PC : LR),
                               out);
    } else if ((half & 0xf500) == 0xb100) {
        go_to(out, FLOW_BRANCH, link_address, bits_of(half, 9, 1) << 6 | bits_of(half, 3, 5) << 1);
    } else if (half >> 8 == 0xbf && (half & 15)) {
        out->context = (uint8_t)(4 - __builtin_ctz(half));
    } else if (half >> 8 == 0xb2 || half >> 8 == 0xba) {
        clobber(out, half & 7);
    }
}

static void decode_narrow(uint32_t half, uint64_t link_address, struct instruction *out)
{
    unsigned low = half & 7, high = bits_of(half, 8, 3), group = half >> 11;
    int64_t byte = half & 0xff;
    if (half >> 10 == 7)
        us_arm_set(out, low, bits_of(half, 3, 3),
                   (half & 0x200 ? -1 : 1) * (int64_t)bits_of(half, 6, 3));
    else if (group == 4 || group == 6 || group == 7)
        us_arm_set(out, high, group == 4 ? REGISTER_ZERO : high, group == 7 ? -byte : byte);
    else if (half >> 10 == 0x11)
        decode_high_registers(half, out);
    else if (half >> 12 == 9)
        add_effect(out, group & 1 ? EFFECT_LOAD : EFFECT_STORE, high, SP, 4 * byte);
    else if (group == 9 || half >> 12 == 0xa)
        us_arm_set(out, high, group == 0x15 ? SP : PC, 4 * byte);
    else if (half >> 12 == 0xb)
        decode_miscellaneous(half, link_address, out);
    else if (half >> 8 == 0xde)
        out->flow = FLOW_STOP;
    else if (half >> 12 == 0xd && half >> 8 != 0xdf)
        go_to(out, FLOW_BRANCH, link_address, sign_extend(half, 8) * 2);
    else if (group == 0x1c)
        go_to(out, FLOW_JUMP, link_address, sign_extend(half, 11) * 2);
    else if (group < 4 || (group >= 0xb && group <= 0x11 && (group & 1)))
        clobber(out, low);
}

static void decode_wide_branch(uint32_t word, uint64_t link_address, struct instruction *out)
{
    uint32_t sign = bits_of(word, 26, 1), j1 = bits_of(word, 13, 1), j2 = bits_of(word, 11, 1);
    if (word & 0x5000)
        go_to(out, word & 0x4000 ? FLOW_CALL : FLOW_JUMP, link_address,
              2 * sign_extend(sign << 23 | (j1 ^ sign ^ 1) << 22 | (j2 ^ sign ^ 1) << 21 |
                                  bits_of(word, 16, 10) << 11 | (word & 0x7ff),
                              24));
    else if (bits_of(word, 23, 3) != 7)
        go_to(out, FLOW_BRANCH, link_address,
              2 * sign_extend(sign << 19 | j2 << 18 | j1 << 17 | bits_of(word, 16, 6) << 11 |
                                  (word & 0x7ff),
                              20));
    else if ((word & 0xfff0f000) == 0xf7f0a000)
        out->flow = FLOW_STOP;
}

static void decode_wide_constant(uint32_t word, struct instruction *out)
{
    unsigned result = bits_of(word, 8, 4), first = bits_of(word, 16, 4),
             operation = bits_of(word, 21, 5);
    uint32_t plain = bits_of(word, 26, 1) << 11 | bits_of(word, 12, 3) << 8 | (word & 0xff);
    /* Constants that repeat a byte are too large for a frame, so we need not work them out. */
    int64_t expanded = plain < 0x100   ? plain
                       : plain < 0x400 ? INT64_MAX
                                       : (0x80 | (plain & 0x7f)) << (32 - (plain >> 7));
    if (result == PC)
        return;
    if (operation == 0x08 || operation == 0x0d)
        us_arm_set(out, result, first, operation == 0x08 ? expanded : -expanded);
    else if (operation == 0x10 || operation == 0x15)
        us_arm_set(out, result, first, operation == 0x10 ? plain : -(int64_t)plain);
    else if (operation == 0x12 || (operation == 0x02 && first == PC))
        us_arm_set(out, result, REGISTER_ZERO, operation == 0x12 ? first << 12 | plain : expanded);
    else
        clobber(out, result);
}

static void decode_wide_transfer(uint32_t word, bool is_pair, struct instruction *out)
{
    bool is_long = !is_pair && bits_of(word, 23, 1),
         is_indexed = !is_pair && !is_long && !bits_of(word, 11, 1);
    bool is_before = bits_of(word, is_pair ? 24 : 10, 1),
         writes_back = bits_of(word, is_pair ? 21 : 8, 1);
    int32_t offset = (int32_t)(is_long ? word & 0xfff : (word & 0xff) << 2 * is_pair);
    struct transfer transfer = {
        .is_load = bits_of(word, 20, 1),
        .base = is_indexed ? REGISTER_UNKNOWN : bits_of(word, 16, 4),
        .offset = is_long || bits_of(word, is_pair ? 23 : 9, 1) ? offset : -offset,
        .indexing = is_long || !writes_back ? INDEX_NONE
                    : is_before             ? INDEX_BEFORE
                                            : INDEX_AFTER,
        .registers = (uint16_t)(1U << bits_of(word, 12, 4)),
        .later_registers = (uint16_t)(is_pair ? 1U << bits_of(word, 8, 4) : 0),
    };
    us_arm_transfer(out, transfer);
}

/* `rest` is the code that follows, where a switch has its table. */
static void decode_wide(uint32_t word, uint64_t link_address, struct cursor rest,
                        struct instruction *out)
{
    unsigned result = bits_of(word, 8, 4);
    if ((word & 0xffffffe0) == 0xe8dff000) /* tbb and tbh: the first case stands for all. */
        go_to(out, FLOW_JUMP, link_address, 2 * (int64_t)cursor_uint(&rest, word & 0x10 ? 2 : 1));
    else if ((word & 0xf8008000) == 0xf0008000)
        decode_wide_branch(word, link_address, out);
    else if (word >> 27 == 0x1e)
        decode_wide_constant(word, out);
    else if ((word & 0xfe400000) == 0xe8400000 && (word & 0x01200000))
        decode_wide_transfer(word, true, out);
    else if ((word & 0xff600000) == 0xf8400000)
        decode_wide_transfer(word, false, out);
    else if ((word & 0xffef70f0) == 0xea4f0000 && result != PC)
        us_arm_set(out, result, word & 15, 0);
    else if ((word & 0xffe070f0) == 0xeb000000 || (word & 0xffe070f0) == 0xeba00000)
        add_effect(out, bits_of(word, 23, 1) ? EFFECT_SUBTRACT : EFFECT_ADD, result,
                   bits_of(word, 16, 4), word & 15);
    else if (word >> 25 == 0x75 || word >> 25 == 0x7d)
        clobber(out, result);
    else if (word >> 28 == 0xe && !us_arm_decode_multiple(word, out))
        us_arm_decode_vector_stack(word, out);
}

/* gcc's large switches end in a bx, and then a table of odd distances from the table's start. */
static void follow_table_of_words(uint64_t link_address, struct cursor rest,
                                  struct instruction *out)
{
    enum {
        FEWEST_CASES = 4,
        FURTHEST_CASE = 1 << 15
    };
    uint64_t next = link_address + 1, table = next + next % 4;
    cursor_skip(&rest, table - next);
    int32_t distance = 0;
    for (int i = 0; i < FEWEST_CASES; i++) {
        distance = (int32_t)cursor_u32(&rest);
        if (distance % 2 == 0 || distance < -FURTHEST_CASE || distance > FURTHEST_CASE)
            return;
    }
    out->flow = FLOW_JUMP;
    out->target = table + (uint64_t)distance;
}

void us_thumb_decode(struct cursor *code, uint64_t link_address, struct instruction *out)
{
    bool is_conditional = out->context;
    out->context = (uint8_t)(out->context - is_conditional);
    uint32_t half = cursor_u16(code);
    if (half < 0xe800) {
        decode_narrow(half, link_address, out);
        if (out->flow == FLOW_INDIRECT)
            follow_table_of_words(link_address, *code, out);
    } else {
        uint32_t word = half << 16 | cursor_u16(code);
        decode_wide(word, link_address, *code, out);
    }
    if (is_conditional)
        us_arm_make_conditional(out);
}
