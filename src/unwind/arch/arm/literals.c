/* Finds the constants that lie among Arm's instructions, by the loads that point at them. */
#include "unwind/arch/arm/decode.h"

enum {
    FURTHEST_LOAD = 4096,
    MOST_PADDING = 8,
};

/* The address that a load relative to the pc reads, or 0 for another instruction. */
static uint64_t literal_of_thumb(uint32_t first, uint32_t second, uint64_t address)
{
    uint64_t pc = (address + 4) & ~UINT64_C(3);
    if (first >> 11 == 9) /* ldr */
        return pc + 4 * (first & 0xff);
    if (first == 0xf8df) /* ldr.w */
        return pc + (second & 0xfff);
    return (first & 0xffbf) == 0xed9f ? pc + 4 * (second & 0xff) : 0; /* vldr */
}

static uint64_t literal_of_arm(uint32_t word, uint64_t address)
{
    if ((word & 0x0fff0000) == 0x059f0000) /* ldr */
        return address + 8 + (word & 0xfff);
    return (word & 0x0fbf0e00) == 0x0d9f0a00 ? address + 8 + 4 * (word & 0xff) : 0; /* vldr */
}

static bool is_loaded_by_earlier_code(const struct object *binary, uint64_t literal, bool is_thumb)
{
    struct bytes before = us_object_bytes_before(binary, literal);
    size_t step = is_thumb ? 2 : 4;
    for (size_t back = 4; back <= MIN(before.size, FURTHEST_LOAD); back += step) {
        struct cursor code = cursor_at(before, before.size - back);
        uint32_t word = cursor_u32(&code);
        if (literal == (is_thumb ? literal_of_thumb(word & 0xffff, word >> 16, literal - back)
                                 : literal_of_arm(word, literal - back)))
            return true;
    }
    return false;
}

/* 0 for another instruction. */
static unsigned size_of_nop(uint32_t word, bool is_thumb)
{
    if (!is_thumb)
        return word == 0xe320f000 ? 4 : 0;
    uint32_t first = word & 0xffff;
    return first == 0xbf00 || first == 0x46c0 ? 2 : word == 0x8000f3af ? 4 : 0;
}

static uint32_t word_at(const struct object *binary, uint64_t link_address)
{
    struct cursor code = cursor_over(us_object_bytes_at(binary, link_address));
    return cursor_u32(&code);
}

bool us_arm_begins_literal_pool(const struct object *binary, uint64_t link_address)
{
    bool is_thumb = link_address & 1;
    uint64_t start = link_address - is_thumb, address = start;
    uint32_t word = word_at(binary, address);
    for (unsigned size; (size = size_of_nop(word, is_thumb)) && address - start < MOST_PADDING;) {
        address += size;
        word = word_at(binary, address);
    }
    /* The search is slow, and most constants are small offsets, which few instructions resemble. */
    bool is_likely = address != start || word >> 24 == 0 || word >> 24 == 0xff;
    return address % 4 == 0 && is_likely && is_loaded_by_earlier_code(binary, address, is_thumb);
}
