/* 32-bit Arm and Thumb. */
#include "unwind/arch/arm/decode.h"

static void decode(struct cursor *code, uint64_t link_address, struct instruction *out)
{
    (link_address & 1 ? us_thumb_decode : us_arm_decode)(code, link_address, out);
}

static bool is_call(struct bytes code, size_t size, bool is_thumb)
{
    struct cursor last = cursor_at(code, code.size - size);
    struct instruction instruction = {0};
    decode(&last, is_thumb, &instruction);
    return instruction.flow == FLOW_CALL && !last.failed && !cursor_left(&last);
}

static bool ends_with_call(struct bytes code)
{
    return is_call(code, 4, true) || is_call(code, 2, true) || is_call(code, 4, false);
}

/* A number into r7, in Arm or in either width of Thumb, and then svc. Returns the number, or 0. */
static unsigned read_system_call(struct bytes code, size_t *first_size)
{
    struct cursor cursor = cursor_over(code);
    uint32_t first = cursor_u32(&cursor), second = cursor_u32(&cursor);
    *first_size = 4;
    if (first >> 8 == 0xe3a070 && second >> 24 == 0xef)
        return first & 0xff;
    if ((first & 0xff00ffff) == 0x0700f04f && (second & 0xffff) == 0xdf00)
        return bits_of(first, 16, 8);
    *first_size = 2;
    return first >> 8 == 0xdf0027 ? first & 0xff : 0;
}

static bool read_signal_trampoline(struct bytes code, size_t done, struct row *row)
{
    enum {
        SIGRETURN = 119,
        RT_SIGRETURN = 173,
        SIGINFO_SIZE = 128,
        REGISTERS_IN_UCONTEXT = 32
    };
    size_t first_size;
    unsigned call = read_system_call(code, &first_size);
    if ((call != SIGRETURN && call != RT_SIGRETURN) || (done && done != first_size))
        return false;
    row->cfa = rule_is_register(SP, 0);
    for (int32_t number = 0; number <= PC; number++)
        row->registers[number] = rule_at_cfa((call == RT_SIGRETURN ? SIGINFO_SIZE : 0) +
                                             REGISTERS_IN_UCONTEXT + 4 * number);
    return true;
}

static const char *const register_names[ROW_REGISTERS] = {
    "r0", "r1", "r2",  "r3",  "r4",  "r5", "r6", "r7",
    "r8", "r9", "r10", "r11", "r12", "sp", "lr", "pc",
};

/* svc, after 120 or 435 into r7. Thumb has two widths for the first. */
static const struct clone_call clone_calls[] = {
    {{0xef000000, 4}, .numbers = {{0xe3a07078, 4}, {0xe30071b3, 4}}},
    {{0xdf00, 2}, {{0x0778f04f, 4}, {0x2778, 2}, {0x17b3f240, 4}}, true},
    {.system_call = {0}},
};

const struct arch us_arch_arm = {
    .key = ARCH_KEY(UNSPOOL_ARCH_ARM),
    .word_size = 4,
    .pc = PC,
    .sp = SP,
    .fp = 7, /* Thumb's. Rules from r11, which is Arm's, take the full tier. */
    .return_column = LR,
    .has_thumb = true,
    .frame_record = FRAME_RECORD_NONE,
    .preserved = 0xff0, /* r4 to r11 */
    .register_names = register_names,
    .clone_calls = clone_calls,
    .decode = decode,
    .ends_with_call = ends_with_call,
    .begins_literal_pool = us_arm_begins_literal_pool,
    .guess_instruction_set = us_arm_guess_instruction_set,
    .read_signal_trampoline = read_signal_trampoline,
};
