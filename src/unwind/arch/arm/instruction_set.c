/*
 * Tells Thumb from Arm code by its looks, for where no symbol says. Libraries mix the two, so the
 * words nearest to the address decide.
 */
#include <stdlib.h>

#include "unwind/arch/arm/decode.h"

enum {
    NEAR_WORDS = 16,
    MOST_WORDS = 128,
    ALWAYS = 14, /* The condition of most Arm instructions. */
    FOR_ARM = 3,
    FOR_THUMB = -2,
    ENOUGH = 5,
    DECISIVE = 12,
};

/* The commonest Arm instructions, in their commonest forms, without their condition. */
static bool is_common_in_arm(uint32_t word)
{
    static const struct {
        uint32_t mask, value;
    } forms[] = {
        {0x0dff0000, 0x01a00000}, /* mov, and shifts */
        {0x0df0f000, 0x01500000}, /* cmp */
        {0x0f600003, 0x05000000}, /* ldr and str */
        {0x0f000ff0, 0x04000000}, /* the same, moving their base */
        {0x0fe00f00, 0x05c00000}, /* ldrb and strb */
        {0x0fe00f00, 0x02800000}, /* add a constant */
        {0x0fe00f00, 0x02400000}, /* sub a constant */
        {0x0f200ff0, 0x00000000}, /* and, sub, add or sbc of registers */
        {0x0fffffd0, 0x012fff10}, /* bx and blx */
        {0x0eff0000, 0x0aff0000}, /* b and bl, backward */
    };
    for (size_t i = 0; i < COUNT_OF(forms); i++) {
        if ((word & forms[i].mask) == forms[i].value)
            return true;
    }
    return false;
}

static int evidence_at(struct cursor code)
{
    uint32_t word = cursor_u32(&code), next = cursor_u32(&code), top = word >> 24;
    if (word >> 28 == ALWAYS)
        return is_common_in_arm(word) ? FOR_ARM : 0;
    bool is_constant = top == 0 || top == 0xff, is_vector = top >= 0xf2 && top <= 0xf5;
    bool is_forward_branch = (word & 0x0ffff000) == 0x0a000000;
    bool shares_condition = word >> 29 == next >> 29; /* Or has the opposite one. */
    bool is_byte_transfer = (word & 0x0e400ff0) == 0x04400000;
    if (is_constant || is_vector || is_forward_branch || shares_condition || is_byte_transfer ||
        is_common_in_arm(word))
        return 0;
    return FOR_THUMB;
}

enum instruction_set us_arm_guess_instruction_set(const struct object *binary,
                                                  uint64_t link_address)
{
    const struct segment *segment = us_object_segment_at(binary, link_address);
    int score = 0;
    for (uint64_t i = 0; segment && i < MOST_WORDS; i++) {
        if (abs(score) >= (i < NEAR_WORDS ? DECISIVE : ENOUGH))
            break;
        uint64_t address = i % 2 ? link_address + 2 * (i + 1) : link_address - 2 * i;
        score += evidence_at(cursor_at(segment->contents, address - segment->link_address));
    }
    if (abs(score) < ENOUGH)
        return INSTRUCTION_SET_UNKNOWN;
    return score > 0 ? INSTRUCTION_SET_USUAL : INSTRUCTION_SET_THUMB;
}
