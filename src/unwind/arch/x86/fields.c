/* Takes an instruction apart. Its length must be right even where its meaning does not matter. */
#include "unwind/arch/x86/decode.h"

/*
 * What follows each opcode: . nothing, m a ModRM byte, 1 2 3 so many bytes, z a word or a half,
 * v a whole operand, a an address, b and Z ModRM and then 1 or z, t and T the same for `test`
 * alone, p a prefix, x invalid.
 */
static const char one_byte_shapes[] = "mmmm1z..mmmm1z.."
                                      "mmmm1z..mmmm1z.."
                                      "mmmm1zp.mmmm1zp."
                                      "mmmm1zp.mmmm1zp."
                                      "................"
                                      "................"
                                      "..mmppppzZ1b...."
                                      "1111111111111111"
                                      "bZbbmmmmmmmmmmmm"
                                      "..........x....."
                                      "aaaa....1z......"
                                      "11111111vvvvvvvv"
                                      "bb2.mmbZ3.2..1.."
                                      "mmmm11x.mmmmmmmm"
                                      "11111111zzx1...."
                                      "p.pp..tT......mm";
static const char two_byte_shapes[] = "mmmmx.....x.xm.b"
                                      "mmmmmmmmmmmmmmmm"
                                      "mmmmxxxxmmmmmmmm"
                                      "......x.mxbxxxxx"
                                      "mmmmmmmmmmmmmmmm"
                                      "mmmmmmmmmmmmmmmm"
                                      "mmmmmmmmmmmmmmmm"
                                      "bbbbmmm.mmxxmmmm"
                                      "zzzzzzzzzzzzzzzz"
                                      "mmmmmmmmmmmmmmmm"
                                      "...mbmxx...mbmmm"
                                      "mmmmmmmmmmbmmmmm"
                                      "mmbmbbbm........"
                                      "mmmmmmmmmmmmmmmm"
                                      "mmmmmmmmmmmmmmmm"
                                      "mmmmmmmmmmmmmmmm";

enum {
    REX_B = 1,
    REX_X = 2,
    REX_R = 4,
    REX_W = 8,
    MOST_PREFIXES = 14,
    LATER_MAP = 0x200,
};

static int64_t read_signed(struct cursor *code, size_t size)
{
    return size ? sign_extend(cursor_uint(code, size), (unsigned)size * 8) : 0;
}

static void read_operand(struct cursor *code, bool has_segment, struct x86_fields *fields)
{
    unsigned modrm = cursor_u8(code), mod = modrm >> 6, base = modrm & 7;
    fields->reg = (uint8_t)((modrm >> 3 & 7) | (fields->rex & REX_R ? 8 : 0));
    fields->is_memory = mod != 3;
    bool has_index = false;
    if (fields->is_memory && base == 4) {
        unsigned sib = cursor_u8(code);
        has_index = (sib >> 3 & 7) != 4 || (fields->rex & REX_X);
        base = sib & 7;
        fields->is_in_table = has_index && mod == 0 && base == 5 && sib >> 6 == 2;
    }
    bool has_base = mod != 0 || base != 5;
    fields->rm = (uint8_t)(has_base ? base | (fields->rex & REX_B ? 8 : 0) : X86_NO_BASE);
    if (fields->is_memory && (has_index || has_segment))
        fields->rm = X86_INDEXED;
    fields->displacement = (int32_t)read_signed(code, mod == 1 ? 1 : mod == 2 || !has_base ? 4 : 0);
}

/* Outside 64-bit mode, these prefixes are older instructions unless a register operand follows. */
static bool is_vector_prefix(unsigned byte, struct cursor code, bool is_64_bit)
{
    return (byte == 0xc4 || byte == 0xc5 || byte == 0x62) &&
           (is_64_bit || cursor_u8(&code) >= 0xc0);
}

static char read_vector_opcode(struct cursor *code, unsigned prefix, struct x86_fields *fields)
{
    unsigned first = cursor_u8(code), map = prefix == 0xc5 ? 1 : first & 7;
    cursor_skip(code, prefix == 0xc5 ? 0 : prefix == 0xc4 ? 1 : 2);
    char shape = two_byte_shapes[cursor_u8(code)];
    fields->opcode = LATER_MAP;
    if (map == 1 && (shape == '.' || shape == 'b'))
        return shape;
    return map == 3 ? 'b' : 'm';
}

/* Returns its shape. */
static char read_opcode(struct cursor *code, unsigned byte, bool is_64_bit,
                        struct x86_fields *fields)
{
    if (is_vector_prefix(byte, *code, is_64_bit))
        return read_vector_opcode(code, byte, fields);
    fields->opcode = (uint16_t)byte;
    if (byte != 0x0f)
        return one_byte_shapes[byte];
    byte = cursor_u8(code);
    bool is_escape = byte == 0x38 || byte == 0x3a;
    fields->opcode = (uint16_t)(is_escape ? LATER_MAP : 0x100 | byte);
    cursor_skip(code, is_escape);
    return two_byte_shapes[byte];
}

static size_t size_of_immediate(char shape, bool is_64_bit, const struct x86_fields *fields)
{
    size_t word = fields->is_narrow && !(fields->rex & REX_W) ? 2 : 4;
    switch (shape) {
    case '1':
    case '2':
    case '3':
        return (size_t)(shape - '0');
    case 'b':
        return 1;
    case 'z':
    case 'Z':
        return word;
    case 'v':
        return fields->rex & REX_W ? 8 : word;
    case 'a':
        return is_64_bit ? 8 : 4;
    case 't':
    case 'T':
        return (fields->reg & 7) > 1 ? 0 : shape == 't' ? 1 : word;
    default:
        return 0;
    }
}

void us_x86_read_fields(struct cursor *code, bool is_64_bit, struct x86_fields *fields)
{
    *fields = (struct x86_fields){0};
    bool has_segment = false;
    unsigned byte = cursor_u8(code);
    for (int i = 0; i < MOST_PREFIXES && one_byte_shapes[byte] == 'p'; i++) {
        fields->is_narrow |= byte == 0x66;
        has_segment |= byte == 0x64 || byte == 0x65;
        byte = cursor_u8(code);
    }
    if (is_64_bit && byte >> 4 == 4) {
        fields->rex = (uint8_t)byte;
        byte = cursor_u8(code);
    }
    char shape = read_opcode(code, byte, is_64_bit, fields);
    if (strchr("mbZtT", shape))
        read_operand(code, has_segment, fields);
    else
        fields->rm = (fields->opcode & 7) | (fields->rex & REX_B ? 8 : 0);
    fields->immediate = read_signed(code, size_of_immediate(shape, is_64_bit, fields));
    if (shape == 'x' || shape == 'p')
        cursor_fail(code);
}
