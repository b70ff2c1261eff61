#include "object/thunks.h"

#include "base/words.h"

enum {
    LONGEST_THUNK = 24,
};

#define BR_X16 0xd61f0200
#define BX_IP 0xe12fff1c

/* Each decoder reads the thunk at the cursor, which is at `address`, and gives its target or 0. */

static uint64_t decode_aarch64(struct cursor *code, uint64_t address)
{
    uint32_t first = cursor_u32(code), second = cursor_u32(code);
    if (first == 0x58000050 && second == BR_X16) /* ldr x16, .+8 */
        return cursor_u64(code);
    bool is_add = (second & 0xffc003ff) == 0x91000210; /* add x16, x16, #offset */
    if (!is_adrp_x16(first) || !is_add || cursor_u32(code) != BR_X16)
        return 0;
    return page_of_adrp(first, address) + (second >> 10 & 0xfff);
}

/* add DESTINATION, ip, pc; with the operands in either order. */
static bool adds_pc_to_ip(uint32_t word, uint32_t destination)
{
    return word == (0xe08c000f | destination << 12) || word == (0xe08f000c | destination << 12);
}

static uint32_t arm_immediate(uint32_t move)
{
    return (move >> 4 & 0xf000) | (move & 0xfff);
}

static uint32_t decode_in_arm_mode(struct cursor *code, uint32_t address)
{
    enum {
        IP = 12,
        PC = 15
    };
    uint32_t first = cursor_u32(code), second = cursor_u32(code);
    if (first == 0xe51ff004) /* ldr pc, [pc, #-4] */
        return second;
    uint32_t third = cursor_u32(code);
    if (first == 0xe59fc000) /* ldr ip, [pc] */
        return second == BX_IP ? third : adds_pc_to_ip(second, PC) ? address + 12 + third : 0;
    if (first == 0xe59fc004) /* ldr ip, [pc, #4] */
        return adds_pc_to_ip(second, IP) && third == BX_IP ? address + 12 + cursor_u32(code) : 0;
    if ((first & 0xfff0f000) != 0xe300c000 || (second & 0xfff0f000) != 0xe340c000) /* movw; movt */
        return 0;
    uint32_t value = arm_immediate(second) << 16 | arm_immediate(first);
    if (third == BX_IP)
        return value;
    return adds_pc_to_ip(third, IP) && cursor_u32(code) == BX_IP ? address + 16 + value : 0;
}

static uint32_t thumb_immediate(uint32_t move)
{
    return (move & 0xf) << 12 | (move & 0x400) << 1 | (move >> 20 & 0x700) | (move >> 16 & 0xff);
}

/* What follows "movw ip": movt ip; perhaps add ip, pc; bx ip. */
static uint32_t decode_thumb_moves(struct cursor *code, uint32_t address, uint32_t low)
{
    uint32_t high = cursor_u32(code), value = thumb_immediate(high) << 16 | thumb_immediate(low);
    uint16_t next = cursor_u16(code);
    if (next == 0x44fc) {
        value += address + 12;
        next = cursor_u16(code);
    }
    return (high & 0x8f00fbf0) == 0x0c00f2c0 && next == 0x4760 ? value : 0;
}

static uint32_t decode_arm(struct cursor *code, uint32_t address)
{
    struct cursor start = *code;
    uint32_t first = cursor_u32(code);
    if ((first & 0x8f00fbf0) == 0x0c00f240) /* Thumb's movw ip */
        return decode_thumb_moves(code, address, first);
    if (address % 4)
        return 0;
    if (!is_switch_to_arm(first)) {
        *code = start;
        return decode_in_arm_mode(code, address);
    }
    start = *code;
    uint32_t branch = cursor_u32(code);
    if (branch >> 24 == 0xea) /* b */
        return address + 12 + 4 * (uint32_t)sign_extend(branch, 24);
    *code = start;
    return decode_in_arm_mode(code, address + 4);
}

bool us_thunk_at(const struct object *object, uint64_t link_address, struct thunk *thunk)
{
    bool is_arm = object->arch == UNSPOOL_ARCH_ARM;
    unsigned step = is_arm ? 2 : 4;
    const struct segment *segment =
        has_thunks(object) ? us_object_segment_at(object, link_address) : NULL;
    if (!segment)
        return false;
    /* The earliest start wins, as a thunk may be another with a change of mode in front. */
    uint64_t offset = link_address - segment->link_address, last = offset / step * step;
    for (uint64_t start = last - MIN(last, LONGEST_THUNK - step); start <= last; start += step) {
        struct cursor code = cursor_at(segment->contents, start);
        uint64_t address = segment->link_address + start;
        uint64_t target =
            is_arm ? decode_arm(&code, (uint32_t)address) & ~1U : decode_aarch64(&code, address);
        if (target && !code.failed && cursor_offset(&code, segment->contents) > offset) {
            *thunk = (struct thunk){address, target};
            return true;
        }
    }
    return false;
}

static struct bytes between(const char *name, const char *prefix, const char *suffix)
{
    size_t size = strlen(name), before = strlen(prefix), after = strlen(suffix);
    bool fits = size > before + after && string_begins_with(name, prefix) &&
                strcmp(name + size - after, suffix) == 0;
    return fits ? bytes_slice(bytes_of_string(name), before, size - before - after)
                : (struct bytes){0};
}

struct bytes us_thunk_target_name(const struct symbol *symbol)
{
    static const struct {
        const char *prefix, *suffix;
    } forms[] = {
        {"", "$thunk"}, /* mold's, then GNU ld's */
        {"__", "_veneer"},
        {"__", "_from_arm"},
        {"__", "_from_thumb"},
    };
    const char *name = symbol->name;
    if (symbol->binding != SYMBOL_LOCAL || (symbol->is_sized && symbol->size > LONGEST_THUNK))
        return (struct bytes){0};
    /* lld's begin as __AArch64ADRPThunk_, __ARMV7PILongThunk_ and __Thumbv7ABSLongThunk_ do. */
    if (string_begins_with(name, "__A") || string_begins_with(name, "__Thumb")) {
        const char *end = name + 2 + strcspn(name + 2, "_");
        if (*end && end - name > 5 && string_begins_with(end - 5, "Thunk"))
            return bytes_of_string(end + 1);
    }
    struct bytes target = {0};
    for (size_t i = 0; i < COUNT_OF(forms) && !target.size; i++)
        target = between(name, forms[i].prefix, forms[i].suffix);
    return target;
}
