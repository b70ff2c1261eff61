/* What x86 instructions do to the general registers and the stack, in both modes. */
#include "unwind/arch/x86/decode.h"

enum {
    SP = 4,
    BP = 5,
    REX_W = 8,
    /* The operations of opcodes 0x00 to 0x3f and 0x80 to 0x83. */
    ALU_ADD = 0,
    ALU_SUB = 5,
    ALU_XOR = 6,
    ALU_CMP = 7,
};

struct decoder {
    struct x86_fields fields;
    struct instruction *out;
    int word_size;
    bool is_whole; /* Its operands are whole registers. */
};

static unsigned dwarf_number(const struct decoder *decoder, unsigned number)
{
    if (number >= X86_NO_BASE)
        return number == REGISTER_ZERO ? number : REGISTER_UNKNOWN;
    return decoder->word_size == 8 ? x86_64_dwarf_number(number) : number;
}

static void emit(const struct decoder *decoder, enum effect_kind kind, unsigned reg, unsigned base,
                 int64_t offset)
{
    add_effect(decoder->out, kind, dwarf_number(decoder, reg), dwarf_number(decoder, base), offset);
}

/* Without REX, the byte registers 4 to 7 are parts of the first four. */
static void overwrite(const struct decoder *decoder, unsigned number, bool is_byte)
{
    clobber(decoder->out,
            dwarf_number(decoder, is_byte && !decoder->fields.rex ? number & 3 : number));
}

static void overwrite_operand(const struct decoder *decoder, bool is_byte)
{
    if (!decoder->fields.is_memory)
        overwrite(decoder, decoder->fields.rm, is_byte);
}

static void push(const struct decoder *decoder, unsigned number)
{
    emit(decoder, EFFECT_STORE, number, SP, -decoder->word_size);
    emit(decoder, EFFECT_SET, SP, SP, -decoder->word_size);
}

static void pop(const struct decoder *decoder, unsigned number)
{
    emit(decoder, EFFECT_SET, SP, SP, decoder->word_size);
    emit(decoder, EFFECT_LOAD, number, SP, -decoder->word_size);
}

static void decode_arithmetic(const struct decoder *decoder)
{
    const struct x86_fields *fields = &decoder->fields;
    unsigned operation = fields->opcode >> 3, form = fields->opcode & 7;
    bool is_byte = !(form & 1);
    if (operation == ALU_CMP)
        return;
    if (form >= 4)
        overwrite(decoder, 0, false);
    else if (operation == ALU_XOR && !is_byte && !fields->is_memory && fields->reg == fields->rm)
        emit(decoder, EFFECT_SET, fields->reg, REGISTER_ZERO, 0);
    else if (form >= 2)
        overwrite(decoder, fields->reg, is_byte);
    else
        overwrite_operand(decoder, is_byte);
}

static void decode_immediate_arithmetic(const struct decoder *decoder)
{
    const struct x86_fields *fields = &decoder->fields;
    unsigned operation = fields->reg & 7;
    bool is_byte = !(fields->opcode & 1);
    if ((operation == ALU_ADD || operation == ALU_SUB) && !is_byte && decoder->is_whole &&
        !fields->is_memory)
        emit(decoder, EFFECT_SET, fields->rm, fields->rm,
             operation == ALU_ADD ? fields->immediate : -fields->immediate);
    else if (operation != ALU_CMP)
        overwrite_operand(decoder, is_byte);
}

static void decode_move(const struct decoder *decoder)
{
    const struct x86_fields *fields = &decoder->fields;
    bool is_store = fields->opcode == 0x89;
    if (!decoder->is_whole && is_store)
        overwrite_operand(decoder, false);
    else if (!decoder->is_whole)
        overwrite(decoder, fields->reg, false);
    else if (is_store && !fields->is_memory)
        emit(decoder, EFFECT_SET, fields->rm, fields->reg, 0);
    else if (is_store)
        emit(decoder, EFFECT_STORE, fields->reg, fields->rm, fields->displacement);
    else
        emit(decoder, fields->opcode == 0x8b && fields->is_memory ? EFFECT_LOAD : EFFECT_SET,
             fields->reg, fields->rm, fields->displacement);
}

static void decode_group_5(const struct decoder *decoder)
{
    const struct x86_fields *fields = &decoder->fields;
    unsigned operation = fields->reg & 7;
    if (operation <= 1)
        overwrite_operand(decoder, false);
    else if (operation == 2)
        decoder->out->flow = FLOW_CALL;
    else if (operation == 4) /* One through a fixed place goes through the GOT. */
        decoder->out->flow = fields->rm == X86_NO_BASE ? FLOW_RETURN : FLOW_INDIRECT;
    else if (operation == 6)
        push(decoder, fields->is_memory ? X86_INDEXED : fields->rm);
    else
        decoder->out->flow = FLOW_STOP;
}

static bool is_within(unsigned opcode, unsigned first, unsigned last)
{
    return first <= opcode && opcode <= last;
}

static enum flow flow_of(unsigned opcode)
{
    if (is_within(opcode, 0x70, 0x7f) || is_within(opcode, 0x180, 0x18f) ||
        is_within(opcode, 0xe0, 0xe3))
        return FLOW_BRANCH;
    if (opcode == 0xe9 || opcode == 0xeb)
        return FLOW_JUMP;
    if (opcode == 0xc2 || opcode == 0xc3)
        return FLOW_RETURN;
    if (opcode == 0xcc || opcode == 0xf4 || opcode == 0x10b || opcode == 0x1b9)
        return FLOW_STOP;
    return opcode == 0xe8 ? FLOW_CALL : FLOW_NEXT;
}

static void decode_stack_operation(const struct decoder *decoder)
{
    const struct x86_fields *fields = &decoder->fields;
    unsigned opcode = fields->opcode;
    if (is_within(opcode, 0x50, 0x57)) {
        push(decoder, fields->rm);
    } else if (is_within(opcode, 0x58, 0x5f)) {
        pop(decoder, fields->rm);
    } else if (opcode == 0x68 || opcode == 0x6a || opcode == 0x9c) {
        push(decoder, X86_INDEXED);
    } else if (opcode == 0x8f || opcode == 0x9d) {
        pop(decoder, X86_INDEXED);
    } else if (opcode == 0xc9) {
        emit(decoder, EFFECT_SET, SP, BP, 0);
        pop(decoder, BP);
    } else if (opcode == 0x60 || opcode == 0x61 || opcode == 0xc8) {
        overwrite(decoder, SP, false);
    }
}

/* Only the usual ones: code that changes a preserved register in any way has saved it first. */
static void decode_other_write(const struct decoder *decoder)
{
    const struct x86_fields *fields = &decoder->fields;
    unsigned opcode = fields->opcode;
    if (opcode == 0x63 || opcode == 0x69 || opcode == 0x6b || opcode == 0x87 || opcode == 0x1af ||
        is_within(opcode, 0x140, 0x14f) || is_within(opcode | 8, 0x1be, 0x1bf))
        overwrite(decoder, fields->reg, false);
    if (is_within(opcode, 0x40, 0x4f) || is_within(opcode, 0x91, 0x97) ||
        is_within(opcode, 0xb8, 0xbf) || opcode == 0x87 || opcode == 0xc1 || opcode == 0xc7 ||
        opcode == 0xd1 || opcode == 0xd3)
        overwrite_operand(decoder, false);
    if (is_within(opcode, 0x91, 0x97)) /* The short xchg, whose other operand is rax. */
        overwrite(decoder, 0, false);
    if (opcode == 0x17e && fields->is_narrow) /* movd or movq, from a vector register. */
        overwrite_operand(decoder, false);
}

static void decode(struct cursor *code, uint64_t link_address, int word_size,
                   struct instruction *out)
{
    struct decoder decoder = {.out = out, .word_size = word_size};
    size_t left = cursor_left(code);
    us_x86_read_fields(code, word_size == 8, &decoder.fields);
    unsigned opcode = decoder.fields.opcode;
    decoder.is_whole = word_size == 8 ? decoder.fields.rex & REX_W : !decoder.fields.is_narrow;

    out->flow = (uint8_t)flow_of(opcode);
    if (out->flow == FLOW_BRANCH || out->flow == FLOW_JUMP || out->flow == FLOW_CALL)
        out->target =
            link_address + (left - cursor_left(code)) + (uint64_t)decoder.fields.immediate;
    if (opcode == 0xe8 && !decoder.fields.immediate) {
        out->flow = FLOW_NEXT; /* A call to the next instruction, to learn its address. */
        push(&decoder, X86_INDEXED);
    } else if (opcode < 0x40 && (opcode & 7) < 6) {
        decode_arithmetic(&decoder);
    } else if (is_within(opcode, 0x80, 0x83)) {
        decode_immediate_arithmetic(&decoder);
    } else if (opcode == 0x89 || opcode == 0x8b || opcode == 0x8d) {
        decode_move(&decoder);
    } else if (opcode == 0xff) {
        decode_group_5(&decoder);
    } else {
        decode_stack_operation(&decoder);
        decode_other_write(&decoder);
    }
    if ((out->flow == FLOW_INDIRECT || opcode == 0x8b) && decoder.fields.is_in_table &&
        word_size == 4)
        out->cases = (uint32_t)decoder.fields.displacement;
    if (out->flow == FLOW_RETURN)
        out->pops = opcode == 0xff ? POPS_UNKNOWN : (uint16_t)decoder.fields.immediate;
    unsigned operand = dwarf_number(&decoder, decoder.fields.rm);
    if (opcode == 0x01 && !decoder.fields.is_memory)
        note_sum(out, operand);
    else if (opcode == 0x03 && word_size == 4)
        note_sum(out, decoder.fields.reg);
    else if (out->flow == FLOW_INDIRECT && !decoder.fields.is_memory)
        note_jump_through(out, operand);
    else if (out->flow == FLOW_INDIRECT)
        out->is_switch = decoder.fields.is_in_table;
    else
        forget_changed_sum(out);
}

void us_x86_64_decode(struct cursor *code, uint64_t link_address, struct instruction *instruction)
{
    decode(code, link_address, 8, instruction);
}

void us_x86_decode(struct cursor *code, uint64_t link_address, struct instruction *instruction)
{
    decode(code, link_address, 4, instruction);
}
