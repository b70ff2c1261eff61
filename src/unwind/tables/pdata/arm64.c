/*
 * Microsoft's "ARM64 exception handling". Each code stands for one instruction of a prologue or an
 * epilogue, so counting tells which are yet to be undone, and no code is decoded.
 */
#include "unwind/tables/pdata/undo.h"

enum {
    X19 = 19,
    X28 = 28,
    FP = UNSPOOL_AARCH64_FP,
    LR = UNSPOOL_AARCH64_LR,
    NONE = REGISTER_UNKNOWN, /* Or a floating-point register. */
};

/* An instruction that saves up to two registers, `offset` above sp, and may first lower sp. */
struct save {
    uint8_t first, second;
    uint16_t offset;
    uint32_t allocated;
};

static struct save saving(unsigned first, unsigned second, uint32_t offset, uint32_t allocated)
{
    return (struct save){(uint8_t)first, (uint8_t)second, (uint16_t)offset, allocated};
}

static struct save allocating(uint32_t size)
{
    return saving(NONE, NONE, 0, size);
}

static void restore(struct undo *undo, unsigned number, int64_t offset)
{
    if (number <= LR)
        us_undo_restore(undo, number, undo->sp, offset);
    else
        undo->is_damaged |= number != NONE;
}

static void undo_save(struct undo *undo, struct save save)
{
    restore(undo, save.first, save.offset);
    restore(undo, save.second, save.offset + 8);
    undo->sp.offset += save.allocated;
}

/* ---- Packed data, which stands for one prologue of a fixed shape, and its mirror ---- */

enum {
    PACKED_FUNCTION = 1,
    PACKED_FRAGMENT = 2, /* It has neither prologue nor epilogue. */
    SAVES_LR = 1,
    IS_SIGNED_CHAIN = 2, /* The values from here up make a frame record. */
    HOMING_STORES = 4,
    LARGEST_PUSH = 512,
    LARGEST_SUBTRACTION = 4080,
};

struct packed_prologue {
    struct save steps[20]; /* Without the homing of parameters, and the setting of fp. */
    uint32_t count;
    uint32_t saved_size, unallocated;
};

/* The first store makes room for all. */
static void add_store(struct packed_prologue *prologue, unsigned first, unsigned second,
                      uint32_t size)
{
    prologue->steps[prologue->count++] =
        saving(first, second, prologue->saved_size, prologue->unallocated);
    prologue->saved_size += size;
    prologue->unallocated = 0;
}

static void add_saved_registers(struct packed_prologue *prologue, unsigned integers, bool saves_lr,
                                unsigned floats)
{
    if (integers == 1 && saves_lr) /* No code lets that pair move sp. */
        add_store(prologue, NONE, NONE, 0);
    unsigned count = integers + saves_lr;
    for (unsigned i = 0; i < count; i += 2) {
        unsigned second = i + 1 < integers ? X19 + i + 1 : i + 1 < count ? LR : NONE;
        add_store(prologue, i < integers ? X19 + i : LR, second, second == NONE ? 8 : 16);
    }
    for (unsigned i = 0; i < floats; i += 2)
        add_store(prologue, NONE, NONE, 0);
}

static void add_locals(struct packed_prologue *prologue, uint32_t size, bool has_record)
{
    bool is_pushed = has_record && size <= LARGEST_PUSH;
    if (size > LARGEST_SUBTRACTION) {
        prologue->steps[prologue->count++] = allocating(LARGEST_SUBTRACTION);
        size -= LARGEST_SUBTRACTION;
    }
    if (size && !is_pushed)
        prologue->steps[prologue->count++] = allocating(size);
    if (has_record)
        prologue->steps[prologue->count++] = saving(FP, LR, 0, is_pushed ? size : 0);
}

static void undo_packed(struct undo *undo, uint32_t data, uint32_t index)
{
    uint32_t kind = data & 3, length = bits_of(data, 2, 11), frame_size = 16 * bits_of(data, 23, 9);
    unsigned floats = bits_of(data, 13, 3), integers = bits_of(data, 16, 4);
    unsigned homing = HOMING_STORES * bits_of(data, 20, 1), link = bits_of(data, 21, 2);
    floats += floats > 0;
    uint32_t saved_size = 8 * (integers + (link == SAVES_LR) + floats);
    /* With no registers to save, the parameters go among the locals, after the prologue. */
    homing = saved_size ? homing : 0;
    saved_size = (saved_size + 16 * homing + 15) & ~15U;
    bool has_record = link >= IS_SIGNED_CHAIN;
    if (kind > PACKED_FRAGMENT || X19 + integers > X28 + 1 ||
        saved_size + (has_record ? 16 : 0) > frame_size) {
        undo->is_damaged = true;
        return;
    }

    struct packed_prologue prologue = {.unallocated = saved_size};
    if (link == IS_SIGNED_CHAIN)
        prologue.steps[prologue.count++] = allocating(0);
    add_saved_registers(&prologue, integers, link == SAVES_LR, floats);
    uint32_t before_homing = prologue.count;
    add_locals(&prologue, frame_size - saved_size, has_record);

    uint32_t done = prologue.count, before_return = length - 1 - index;
    if (kind == PACKED_FUNCTION && index < done + homing + has_record)
        done = index < before_homing + homing ? MIN(index, before_homing) : index - homing;
    else if (kind == PACKED_FUNCTION && before_return <= done)
        done = before_return;
    else if (has_record)
        undo->sp.base = FP;
    while (done)
        undo_save(undo, prologue.steps[--done]);
}

/* ---- Unpacked data: a list of codes ---- */

/* Each is the lowest first byte of its kind. */
enum opcode {
    SAVE_R19R20_X = 0x20,
    SAVE_FPLR = 0x40,
    SAVE_FPLR_X = 0x80,
    ALLOC_M = 0xc0,
    SAVE_REGP = 0xc8,
    SAVE_REGP_X = 0xcc,
    SAVE_REG = 0xd0,
    SAVE_REG_X = 0xd4,
    SAVE_LRPAIR = 0xd6,
    SAVE_FREGP = 0xd8,
    SAVE_FREGP_X = 0xda,
    SAVE_FREG = 0xdc,
    SAVE_FREG_X = 0xde,
    ALLOC_Z = 0xdf,
    ALLOC_L = 0xe0,
    SET_FP,
    ADD_FP,
    NOP,
    END,
    END_C,
    SAVE_NEXT,
    SAVE_ANY_REG,
    TRAP_FRAME, /* From here up to the next group, they stand for no instruction. */
    MACHINE_FRAME,
    CONTEXT,
    EC_CONTEXT,
    CLEAR_UNWOUND_TO_CALL,
    RESERVED_NOP = 0xf8,
    PAC_SIGN_LR = 0xfc,
};

struct code {
    uint8_t opcode;
    uint32_t bits; /* All its bytes, with the first one highest. */
};

/* The end of the list counts as an `end`. */
static struct code read_code(struct cursor *codes)
{
    uint8_t opcode = cursor_left(codes) ? cursor_u8(codes) : END;
    unsigned more = (opcode >= ALLOC_M && opcode < ALLOC_L) || opcode == ADD_FP ? 1
                    : opcode == SAVE_ANY_REG                                    ? 2
                    : opcode == ALLOC_L                                         ? 3
                    : opcode >= RESERVED_NOP && opcode < PAC_SIGN_LR            ? 1U + (opcode & 3)
                                                                                : 0;
    struct code code = {opcode, opcode};
    while (more--)
        code.bits = code.bits << 8 | cursor_u8(codes);
    return code;
}

static bool is_end(struct code code)
{
    return code.opcode == END || code.opcode == END_C;
}

static bool is_instruction(struct code code)
{
    return !is_end(code) && (code.opcode < TRAP_FRAME || code.opcode >= RESERVED_NOP);
}

static uint32_t count_instructions(struct cursor codes)
{
    uint32_t count = 0;
    for (struct code code; !is_end(code = read_code(&codes));)
        count += is_instruction(code);
    return count;
}

static struct save save_of_any_register(uint32_t bits)
{
    enum {
        GENERAL,
        QUAD = 2,
        SCALABLE = 3
    };
    bool is_pair = bits_of(bits, 14, 1), moves_sp = bits_of(bits, 13, 1);
    unsigned bank = bits_of(bits, 6, 2), number = bits_of(bits, 8, 5), amount = bits & 0x3f;
    if (bank == SCALABLE)
        return allocating(0);
    return saving(bank == GENERAL ? number : NONE, bank == GENERAL && is_pair ? number + 1 : NONE,
                  moves_sp ? 0 : amount * (is_pair || bank == QUAD ? 16 : 8),
                  moves_sp ? 16 * (amount + 1) : 0);
}

static struct save save_of(struct code code)
{
    uint32_t bits = code.bits, offset = 8 * (bits & 0x3f), short_size = 8 * (bits & 0x1f);
    unsigned number = X19 + bits_of(bits, 6, 4);
    if (code.opcode < SAVE_R19R20_X)
        return allocating(16 * bits);
    if (code.opcode < SAVE_FPLR)
        return saving(X19, X19 + 1, 0, short_size);
    if (code.opcode < SAVE_FPLR_X)
        return saving(FP, LR, offset, 0);
    if (code.opcode < ALLOC_M)
        return saving(FP, LR, 0, offset + 8);
    if (code.opcode < SAVE_REGP)
        return allocating(16 * (bits & 0x7ff));
    if (code.opcode < SAVE_REGP_X)
        return saving(number, number + 1, offset, 0);
    if (code.opcode < SAVE_REG)
        return saving(number, number + 1, 0, offset + 8);
    if (code.opcode < SAVE_REG_X)
        return saving(number, NONE, offset, 0);
    if (code.opcode < SAVE_LRPAIR)
        return saving(X19 + bits_of(bits, 5, 4), NONE, 0, short_size + 8);
    if (code.opcode < SAVE_FREGP)
        return saving(X19 + 2 * bits_of(bits, 6, 3), LR, offset, 0);
    if (code.opcode >= SAVE_FREGP_X && code.opcode < SAVE_FREG)
        return allocating(offset + 8);
    if (code.opcode == SAVE_FREG_X)
        return allocating(short_size + 8);
    if (code.opcode == ALLOC_L)
        return allocating(16 * (bits & 0xffffff));
    return code.opcode == SAVE_ANY_REG ? save_of_any_register(bits) : allocating(0);
}

/* The layouts are those of KTRAP_FRAME, ARM64_NT_CONTEXT and ARM64EC_NT_CONTEXT. */
static void undo_saved_state(struct undo *undo, uint8_t opcode)
{
    static const uint8_t as_on_x86_64[] = {8, 0, 1, 27, NONE, FP, 25, 26,
                                           2, 3, 4, 5,  19,   20, 21, 22};
    if (opcode == TRAP_FRAME) {
        for (unsigned number = 0; number < X19; number++)
            restore(undo, number, 0xa0 + 8 * number);
        undo_save(undo, saving(LR, FP, 0x138, 0));
        us_undo_interrupt(undo, 0x148, 0x98);
    } else if (opcode == MACHINE_FRAME) {
        us_undo_interrupt(undo, 8, 0);
    } else if (opcode == CONTEXT) {
        for (unsigned number = 0; number <= LR; number++)
            restore(undo, number, 8 + 8 * number);
        us_undo_interrupt(undo, 0x108, 0x100);
    } else if (opcode == EC_CONTEXT) {
        for (unsigned i = 0; i < COUNT_OF(as_on_x86_64); i++)
            restore(undo, as_on_x86_64[i], 0x78 + 8 * i);
        restore(undo, LR, 0x120);
        us_undo_interrupt(undo, 0xf8, 0x98);
    } else if (opcode == CLEAR_UNWOUND_TO_CALL) {
        undo->row->is_signal_frame = true; /* The caller's codes count the call as done. */
    } else {
        undo->is_damaged = true;
    }
}

/* Each `save_next` stands for the pair above that of the code that follows it, in the same bank. */
static void undo_pairs(struct undo *undo, struct code code, unsigned further_pairs)
{
    struct save save = save_of(code);
    for (unsigned i = 2; i < 2 + 2 * further_pairs && save.first + i <= LR; i++)
        restore(undo, save.first + i, save.offset + 8 * i);
    undo_save(undo, save);
}

static void undo_codes(struct undo *undo, struct cursor codes, uint32_t skipped)
{
    while (skipped && cursor_left(&codes))
        skipped -= is_instruction(read_code(&codes));
    unsigned further_pairs = 0;
    /* After an `end_c` come the codes of the function that a fragment belongs to. */
    for (struct code code; (code = read_code(&codes)).opcode != END;) {
        if (code.opcode == SET_FP || code.opcode == ADD_FP) {
            undo->sp =
                (struct place){FP, code.opcode == ADD_FP ? -8 * (int64_t)(code.bits & 0xff) : 0};
            undo->is_damaged |= undo->row->registers[FP].kind != RULE_UNCHANGED;
        } else if (code.opcode == ALLOC_Z) {
            undo->sp.base = REGISTER_UNKNOWN; /* It depends on the length of vectors. */
        } else if (is_instruction(code)) {
            undo_pairs(undo, code, further_pairs);
        } else if (code.opcode != END_C) {
            undo_saved_state(undo, code.opcode);
        }
        further_pairs = code.opcode == SAVE_NEXT ? further_pairs + 1 : 0;
    }
    undo->is_damaged |= codes.failed;
}

/* The last of the sorted scopes that starts at or before an instruction. */
static bool find_scope(struct bytes scopes, uint32_t index, uint32_t *start, uint32_t *first_code)
{
    size_t low = 0;
    for (size_t high = scopes.size / 4; low < high;) {
        size_t middle = low + (high - low) / 2;
        struct cursor cursor = cursor_at(scopes, 4 * middle);
        uint32_t scope = cursor_u32(&cursor);
        if (bits_of(scope, 0, 18) > index) {
            high = middle;
            continue;
        }
        low = middle + 1;
        *start = bits_of(scope, 0, 18);
        *first_code = scope >> 22;
    }
    return low > 0;
}

static void undo_unpacked(struct undo *undo, struct cursor data, uint32_t index)
{
    uint32_t header = cursor_u32(&data);
    uint32_t scope_count = bits_of(header, 22, 5), code_words = header >> 27;
    if (!scope_count && !code_words) {
        scope_count = cursor_u16(&data);
        code_words = cursor_u16(&data) & 0xff;
    }
    /* Then the count says where the codes begin for the one epilogue, which comes last. */
    bool has_one_epilogue = bits_of(header, 21, 1);
    struct bytes scopes = cursor_array(&data, has_one_epilogue ? 0 : scope_count, 4);
    struct bytes codes = cursor_array(&data, code_words, 4);
    undo->is_damaged |= data.failed || bits_of(header, 18, 2);

    uint32_t prologue_size = count_instructions(cursor_over(codes));
    uint32_t start = 0, first_code = scope_count;
    if (index >= prologue_size &&
        (has_one_epilogue || find_scope(scopes, index, &start, &first_code))) {
        struct cursor epilogue = cursor_at(codes, first_code);
        uint32_t size = count_instructions(epilogue);
        if (has_one_epilogue)
            start = bits_of(header, 0, 18) - 1 - size;
        if (index - start <= size) {
            undo_codes(undo, epilogue, index - start);
            return;
        }
    }
    undo_codes(undo, cursor_over(codes), prologue_size - MIN(index, prologue_size));
}

void us_undo_arm64(struct undo *undo, const struct pe_image *image, struct pe_function function,
                   uint32_t rva)
{
    uint32_t index = (rva - function.start) / 4;
    if (function.unwind & 3)
        undo_packed(undo, function.unwind, index);
    else
        undo_unpacked(undo, cursor_over(image->bytes_at(image->context, function.unwind)), index);
}
