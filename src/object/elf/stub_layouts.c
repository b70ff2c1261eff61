#include "object/elf/stub_layouts.h"

#include "object/thunks.h"

enum {
    X86_STUB_SIZE = 16,
    X86_CALL = 0xe8,
    X86_JMP = 0xe9,
    X86_INT3 = 0xcc,
};

/* Skips an opcode of `size` bytes, written with its first byte lowest, if it comes next. */
static bool take(struct cursor *code, uint32_t opcode, size_t size)
{
    struct cursor ahead = *code;
    bool is_there = cursor_uint(&ahead, size) == opcode;
    if (is_there)
        *code = ahead;
    return is_there;
}

static struct stub decode_x86(bool is_64, struct got_addresses tables, struct bytes bytes,
                              uint64_t address)
{
    struct cursor code = cursor_over(bytes);
    bool has_landing_pad = take(&code, is_64 ? 0xfa1e0ff3 : 0xfb1e0ff3, 4); /* endbr */
    if (has_landing_pad && take(&code, 0x68, 1))                            /* push $index */
        return (struct stub){address, X86_STUB_SIZE, X86_STUB_SIZE, false};
    if (is_64 ? take(&code, 0xbb41, 2) : take(&code, 0xb9, 1)) /* mold: mov $index, %r11d or %ecx */
        cursor_skip(&code, 4);
    take(&code, 0xf2, 1); /* bnd */

    /* A retpoline loads the slot into %r11, or a saved %eax. Other stubs jump through it. */
    bool is_retpoline = is_64 ? take(&code, 0x1d8b4c, 3) : take(&code, 0x50, 1);
    bool is_from_ebx = !is_64 && take(&code, is_retpoline ? 0x838b : 0xa3ff, 2);
    if (!is_from_ebx && !(is_retpoline ? is_64 || take(&code, 0xa1, 1) : take(&code, 0x25ff, 2)))
        return (struct stub){0};
    uint32_t operand = cursor_u32(&code);
    struct stub stub = {operand, (uint8_t)cursor_offset(&code, bytes), X86_STUB_SIZE, false};
    struct cursor rest = code;
    uint8_t next = cursor_u8(&rest);
    if (code.failed || (is_retpoline && next != X86_CALL && next != X86_JMP))
        return (struct stub){0};
    if (is_64)
        stub.slot = address + stub.decoded_size + (uint64_t)(int32_t)operand;
    else if (is_from_ebx) /* Only mold pads with int3, and only its %ebx points to .got. */
        stub.slot = (uint32_t)((next == X86_INT3 ? tables.got : tables.got_plt) + operand);
    return stub;
}

static struct stub finish_fixed_width(uint64_t slot, const struct cursor *code, struct bytes bytes)
{
    uint8_t size = (uint8_t)cursor_offset(code, bytes);
    return (struct stub){code->failed ? 0 : slot, size, size, false};
}

static struct stub decode_aarch64(struct bytes bytes, uint64_t address)
{
    struct cursor code = cursor_over(bytes);
    if (take(&code, 0xd503245f, 4)) /* bti c */
        address += 4;
    uint32_t adrp = cursor_u32(&code), load = cursor_u32(&code);
    if (!is_adrp_x16(adrp) || (load & 0xffc003ff) != 0xf9400211) /* ldr x17, [x16, #offset] */
        return (struct stub){0};
    uint32_t offset = (load >> 10 & 0xfff) * 8;
    take(&code, 0x91000210 | (offset & 0xfff) << 10, 4); /* add x16, x16, #offset */
    take(&code, 0xd503219f, 4);                          /* autia1716 */
    if (!take(&code, 0xd61f0220, 4))                     /* br x17 */
        return (struct stub){0};
    for (int i = 0; i < 2; i++)
        take(&code, 0xd503201f, 4); /* nop */
    return finish_fixed_width(page_of_adrp(adrp, address) + offset, &code, bytes);
}

static struct stub decode_in_arm_mode(struct bytes bytes, uint64_t address)
{
    struct cursor code = cursor_over(bytes);
    /* ldr ip, [pc, #4]; add ip, ip, pc; ldr pc, [ip]; and the distance */
    if (take(&code, 0xe59fc004, 4)) {
        if (!take(&code, 0xe08cc00f, 4) || !take(&code, 0xe59cf000, 4))
            return (struct stub){0};
        uint32_t slot = (uint32_t)address + 12 + cursor_u32(&code);
        return finish_fixed_width(slot, &code, bytes);
    }
    /* add ip, pc, #a; add ip, ip, #b (once or twice); ldr pc, [ip, #c]! */
    uint32_t slot = (uint32_t)address + 8, word = cursor_u32(&code);
    for (int i = 0; i < 3 && (word & 0xfffff000) == (i ? 0xe28cc000 : 0xe28fc000); i++) {
        unsigned rotation = 2 * (word >> 8 & 0xf);
        slot += (word & 0xff) >> rotation | (word & 0xff) << (-rotation & 31);
        word = cursor_u32(&code);
        if ((word & 0xfffff000) == 0xe5bcf000) {
            take(&code, 0xd4d4d4d4, 4); /* lld's padding */
            return finish_fixed_width(slot + (word & 0xfff), &code, bytes);
        }
    }
    return (struct stub){0};
}

/* An entry for Thumb callers begins by leaving Thumb mode. That part is a stub of its own. */
static struct stub decode_arm(struct bytes bytes, uint64_t address)
{
    struct cursor code = cursor_over(bytes);
    if (!is_switch_to_arm(cursor_u32(&code)))
        return decode_in_arm_mode(bytes, address);
    return (struct stub){decode_in_arm_mode(cursor_rest(&code), address + 4).slot, 4, 4, true};
}

struct stub us_decode_stub(unspool_arch arch, struct got_addresses tables, struct bytes code,
                           uint64_t address)
{
    switch (arch) {
    case UNSPOOL_ARCH_X86_64:
    case UNSPOOL_ARCH_X86:
        return decode_x86(arch == UNSPOOL_ARCH_X86_64, tables, code, address);
    case UNSPOOL_ARCH_AARCH64:
        return decode_aarch64(code, address);
    case UNSPOOL_ARCH_ARM:
        return decode_arm(code, address);
    default:
        return (struct stub){0};
    }
}
