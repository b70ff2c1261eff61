/* What an entry's word says about a frame. */
#include "unwind/arch/arch.h"
#include "unwind/tables/compact/compact.h"

enum {
    ARM64_FRAMELESS = 2,
    ARM64_DWARF = 3,
    ARM64_FRAME = 4,
    ARM64_SAVED_PAIRS = 5, /* From x19. The pairs of vector registers lie below them. */

    X86_64_FRAME = 1,
    X86_64_FRAMELESS = 2,
    X86_64_FRAMELESS_INDIRECT = 3,
    X86_64_DWARF = 4,
    X86_64_FRAME_SLOTS = 5,

    LARGEST_FRAME = 1 << 30,
    SUBTRACTION_FROM_SP = 0xec8148, /* These three bytes, and then a 32-bit operand. */
    LATEST_PROLOGUE = 4096,
};

static const uint8_t x86_64_saved[] = {3, 12, 13, 14, 15, UNSPOOL_X86_64_RBP};

static unsigned mode_of(uint32_t encoding)
{
    return bits_of(encoding, 24, 4);
}

bool us_compact_points_to_fde(const struct object *binary, uint32_t encoding, uint32_t *offset)
{
    *offset = bits_of(encoding, 0, 24);
    return mode_of(encoding) == (binary->arch == UNSPOOL_ARCH_AARCH64 ? ARM64_DWARF : X86_64_DWARF);
}

static void describe_frame_record(const struct arch *arch, struct row *row)
{
    row->cfa = rule_is_register(arch->fp, 16);
    row->registers[arch->fp] = rule_at_cfa(-16);
    row->registers[arch->return_column] = rule_at_cfa(-8);
}

static bool read_arm64(const struct arch *arch, uint32_t encoding, struct row *row)
{
    int32_t slot = 0;
    if (mode_of(encoding) == ARM64_FRAME) {
        describe_frame_record(arch, row);
        slot = -16;
    } else {
        row->cfa = rule_is_register(arch->sp, 16 * (int32_t)bits_of(encoding, 12, 12));
    }
    for (unsigned i = 0; i < 2 * ARM64_SAVED_PAIRS; i++) {
        if (bits_of(encoding, i / 2, 1))
            row->registers[19 + i] = rule_at_cfa(slot -= 8);
    }
    return mode_of(encoding) == ARM64_FRAME || mode_of(encoding) == ARM64_FRAMELESS;
}

static bool read_x86_64_frame(const struct arch *arch, uint32_t encoding, struct row *row)
{
    int32_t slot = -16 - 8 * (int32_t)bits_of(encoding, 16, 8);
    for (unsigned i = 0; i < X86_64_FRAME_SLOTS; i++, slot += 8) {
        unsigned code = bits_of(encoding, 3 * i, 3);
        if (code > COUNT_OF(x86_64_saved))
            return false;
        if (code)
            row->registers[x86_64_saved[code - 1]] = rule_at_cfa(slot);
    }
    describe_frame_record(arch, row);
    return true;
}

/* From the lowest slot up, each digit of the number picks one of the registers that are left. */
static bool read_pushes(unsigned count, unsigned permutation, struct row *row)
{
    uint8_t left[COUNT_OF(x86_64_saved)], digits[COUNT_OF(x86_64_saved)];
    if (count > sizeof left)
        return false;
    for (unsigned i = count; i--;) {
        unsigned choices = (unsigned)sizeof left - i;
        digits[i] = (uint8_t)(permutation % choices);
        permutation /= choices;
    }
    memcpy(left, x86_64_saved, sizeof left);
    for (unsigned i = 0; i < count; i++) {
        row->registers[left[digits[i]]] = rule_at_cfa(-8 - 8 * (int32_t)(count - i));
        memmove(left + digits[i], left + digits[i] + 1, sizeof left - digits[i] - 1);
    }
    return permutation == 0;
}

/*
 * The operand of the prologue's subtraction from sp, which lies `offset` bytes into the prologue.
 * clang gives that offset even where an early return puts the prologue past the function's start.
 */
static bool read_subtraction(const struct object *binary, const struct compact_entry *entry,
                             uint32_t offset, uint32_t *operand)
{
    struct bytes code = bytes_surviving(us_object_bytes_at(binary, entry->start), 0,
                                        MIN(entry->end - entry->start, LATEST_PROLOGUE));
    for (uint64_t at = offset - UINT64_C(3); at < code.size; at++) {
        struct cursor instruction = cursor_at(code, at);
        if (cursor_uint(&instruction, 3) == SUBTRACTION_FROM_SP) {
            *operand = cursor_u32(&instruction);
            return !instruction.failed;
        }
    }
    return false;
}

static bool read_x86_64(const struct object *binary, const struct arch *arch,
                        const struct compact_entry *entry, struct row *row)
{
    uint32_t encoding = entry->encoding, field = bits_of(encoding, 16, 8);
    if (mode_of(encoding) == X86_64_FRAME)
        return read_x86_64_frame(arch, encoding, row);
    uint64_t size = 8 * field;
    if (mode_of(encoding) == X86_64_FRAMELESS_INDIRECT) {
        uint32_t operand = 0;
        bool is_found = read_subtraction(binary, entry, field, &operand);
        size = (uint64_t)operand + 8 * bits_of(encoding, 13, 3);
        if (!is_found || size > LARGEST_FRAME)
            return false;
    }
    row->cfa = rule_is_register(arch->sp, (int32_t)size);
    row->registers[arch->pc] = rule_at_cfa(-8);
    return mode_of(encoding) < X86_64_DWARF &&
           read_pushes(bits_of(encoding, 10, 3), bits_of(encoding, 0, 10), row);
}

enum lookup us_compact_row(const struct object *binary, const struct compact_entry *entry,
                           struct row *row)
{
    const struct arch *arch = us_arch(binary->arch);
    /* An x86-64 frame of no size would not even hold its return address. */
    bool is_empty = !arch_has_link_register(arch) && mode_of(entry->encoding) == X86_64_FRAMELESS &&
                    !bits_of(entry->encoding, 16, 8);
    if (!mode_of(entry->encoding) || is_empty)
        return LOOKUP_NOT_COVERED;
    begin_row(arch, entry->start, UNSPOOL_METHOD_COMPACT_UNWIND, row);
    row->end = entry->end;
    row->holds_only_at_calls = true;
    bool is_sound = binary->arch == UNSPOOL_ARCH_AARCH64 ? read_arm64(arch, entry->encoding, row)
                                                         : read_x86_64(binary, arch, entry, row);
    return is_sound ? LOOKUP_FOUND : LOOKUP_DAMAGED;
}
