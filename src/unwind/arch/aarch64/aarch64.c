/* AArch64, with register numbers from Arm's DWARF supplement and encodings from its manual, C4. */
#include "unwind/arch/aarch64/resolver.h"

enum {
    SP = UNSPOOL_AARCH64_SP,
    LR = UNSPOOL_AARCH64_LR,
};

/* Where 31 is not sp, it is zero. */
static unsigned or_zero(unsigned number)
{
    return number == 31 ? REGISTER_ZERO : number;
}

static enum flow flow_of(uint32_t word)
{
    if ((word & 0x7c000000) == 0x14000000)
        return word >> 31 ? FLOW_CALL : FLOW_JUMP;
    if (word >> 24 == 0x54 || (word & 0x7c000000) == 0x34000000)
        return FLOW_BRANCH;
    if (word >> 25 == 0x6b) /* Through a register, with or without authentication. */
        return bits_of(word, 21, 3) == 1   ? FLOW_CALL
               : bits_of(word, 21, 3) == 2 ? FLOW_RETURN
                                           : FLOW_INDIRECT;
    return word >> 16 == 0 || word >> 21 == 0x6a1 ? FLOW_STOP : FLOW_NEXT; /* udf and brk */
}

static int64_t distance_of_branch(uint32_t word)
{
    if ((word & 0x7c000000) == 0x14000000)
        return sign_extend(word, 26) * 4;
    return sign_extend(word >> 5, (word & 0x7e000000) == 0x36000000 ? 14 : 19) * 4;
}

/* `second` is REGISTER_UNKNOWN for one register. Only whole general registers are followed. */
static void transfer(struct instruction *out, uint32_t word, bool is_whole, unsigned second,
                     int64_t offset, enum indexing indexing)
{
    bool is_load = bits_of(word, 22, 1), is_general = !bits_of(word, 26, 1);
    unsigned registers[] = {or_zero(word & 31), or_zero(second)}, base = bits_of(word, 5, 5);
    if (indexing == INDEX_BEFORE)
        add_effect(out, EFFECT_SET, base, base, offset);
    for (int i = 0; i < (second == REGISTER_UNKNOWN ? 1 : 2); i++) {
        if (is_general && is_whole)
            add_effect(out, is_load ? EFFECT_LOAD : EFFECT_STORE, registers[i], base,
                       (indexing ? 0 : offset) + 8 * i);
        else if (is_general && is_load)
            clobber(out, registers[i]);
    }
    if (indexing == INDEX_AFTER)
        add_effect(out, EFFECT_SET, base, base, offset);
}

static void decode_memory(uint32_t word, struct instruction *out)
{
    static const enum indexing indexings[] = {INDEX_NONE, INDEX_AFTER, INDEX_NONE, INDEX_BEFORE};
    unsigned size = word >> 30;
    bool is_whole = size == 3 && !bits_of(word, 23, 1);
    if (bits_of(word, 27, 3) == 5) {
        unsigned scale = bits_of(word, 26, 1) ? 4U << size : size == 2 ? 8 : 4;
        transfer(out, word, size == 2, bits_of(word, 10, 5), sign_extend(word >> 15, 7) * scale,
                 indexings[bits_of(word, 23, 2)]);
    } else if ((word & 0x3b000000) == 0x39000000) {
        transfer(out, word, is_whole, REGISTER_UNKNOWN, (int64_t)bits_of(word, 10, 12) << size,
                 INDEX_NONE);
    } else if ((word & 0x3b200000) == 0x38000000) {
        transfer(out, word, is_whole, REGISTER_UNKNOWN, sign_extend(word >> 12, 9),
                 indexings[bits_of(word, 10, 2)]);
    } else if (bits_of(word, 22, 1) && !bits_of(word, 26, 1)) {
        clobber(out, or_zero(word & 31));
    }
}

static void decode_arithmetic(uint32_t word, struct instruction *out)
{
    unsigned result = word & 31, first = bits_of(word, 5, 5), second = bits_of(word, 16, 5);
    bool subtracts = bits_of(word, 30, 1);
    if (word >> 24 == 0x8b)
        note_sum(out, result);
    if ((word & 0xbf800000) == 0x91000000) {
        int64_t amount = (int64_t)bits_of(word, 10, 12) << 12 * bits_of(word, 22, 1);
        add_effect(out, EFFECT_SET, result, first, subtracts ? -amount : amount);
    } else if ((word & 0xbfe0fc00) == 0x8b206000) {
        add_effect(out, subtracts ? EFFECT_SUBTRACT : EFFECT_ADD, result, first, or_zero(second));
    } else if ((word & 0xffe0ffe0) == 0xaa0003e0) {
        add_effect(out, EFFECT_SET, or_zero(result), or_zero(second), 0);
    } else if ((word & 0x7fe00000) == 0x52800000) {
        add_effect(out, EFFECT_SET, or_zero(result), REGISTER_ZERO, bits_of(word, 5, 16));
    } else {
        bool may_set_sp = (word & 0xff800000) == 0x92000000 || (word & 0xbfe00000) == 0x8b200000;
        clobber(out, may_set_sp ? result : or_zero(result));
    }
}

static void decode(struct cursor *code, uint64_t link_address, struct instruction *out)
{
    uint32_t word = cursor_u32(code);
    out->flow = (uint8_t)flow_of(word);
    if (out->flow != FLOW_NEXT && word >> 25 != 0x6b)
        out->target = link_address + (uint64_t)distance_of_branch(word);
    else if (out->flow == FLOW_INDIRECT)
        note_jump_through(out, bits_of(word, 5, 5));
    else if ((word & 0x0a000000) == 0x08000000)
        decode_memory(word, out);
    else if (bits_of(word, 26, 3) == 4 || bits_of(word, 25, 3) == 5)
        decode_arithmetic(word, out);
    else if ((word & 0xffe0f81f) == 0x0420501f) /* SVE's addvl, on sp */
        clobber(out, SP);
    if (out->flow == FLOW_NEXT && word >> 24 != 0x8b)
        forget_changed_sum(out);
}

static bool ends_with_call(struct bytes code)
{
    struct cursor last = cursor_at(code, code.size - 4);
    return flow_of(cursor_u32(&last)) == FLOW_CALL;
}

static bool read_signal_trampoline(struct bytes code, size_t done, struct row *row)
{
    /* rt_sigreturn's number into x8, then svc. x0 to x30, sp and pc lie 312 bytes above sp. */
    static const uint32_t trampoline[] = {0xd2801168, 0xd4000001};
    if ((done != 0 && done != 4) || !code_begins_with(code, trampoline, sizeof trampoline))
        return false;
    row->cfa = rule_is_register(SP, 0);
    for (int32_t number = 0; number <= UNSPOOL_AARCH64_PC; number++)
        row->registers[number] = rule_at_cfa(312 + 8 * number);
    return true;
}

static const char *const register_names[ROW_REGISTERS] = {
    "x0",  "x1",  "x2",  "x3",  "x4",  "x5",  "x6",  "x7",  "x8",  "x9",  "x10",
    "x11", "x12", "x13", "x14", "x15", "x16", "x17", "x18", "x19", "x20", "x21",
    "x22", "x23", "x24", "x25", "x26", "x27", "x28", "x29", "x30", "sp",  "pc",
};

/* svc, after 220 or 435 into x8. */
static const struct clone_call clone_calls[] = {
    {{0xd4000001, 4}, .numbers = {{0xd2801b88, 4}, {0xd2803668, 4}}},
    {.system_call = {0}},
};

const struct arch us_arch_aarch64 = {
    .key = ARCH_KEY(UNSPOOL_ARCH_AARCH64),
    .word_size = 8,
    .pc = UNSPOOL_AARCH64_PC,
    .sp = SP,
    .fp = UNSPOOL_AARCH64_FP,
    .return_column = LR,
    .signs_addresses = true,
    .frame_record = FRAME_RECORD_ANYWHERE,
    .preserved = 0x3ff80000, /* x19 to x29 */
    .register_names = register_names,
    .clone_calls = clone_calls,
    .decode = decode,
    .ends_with_call = ends_with_call,
    .read_signal_trampoline = read_signal_trampoline,
    .correct_row = us_aarch64_correct_resolver,
};
