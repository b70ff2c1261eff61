/*
 * A source map has no build id, but one of another build has segments that begin inside
 * instructions. The encodings are those of WebAssembly 3.0, threads and the older exceptions.
 */
#include "symbols/wasm/source_map/source_map.h"

/*
 * What follows each opcode from `first` on, up to the next row's: 'n' is a number, 'v' a vector of
 * them, 'm' a memory operand, 't' a value type, 'T' a vector of them, 'c' try_table's catches and
 * a digit so many bytes. NULL is for opcodes that are not known. A block's type is a value type or
 * a number.
 */
struct encoding {
    uint16_t first;
    const char *operands;
};

static const struct encoding plain[] = {
    {0x00, ""},   {0x02, "t"}, {0x05, ""},  {0x06, "t"},  {0x07, "n"},  {0x0a, ""},   {0x0c, "n"},
    {0x0e, "vn"}, {0x0f, ""},  {0x10, "n"}, {0x11, "nn"}, {0x12, "n"},  {0x13, "nn"}, {0x14, "n"},
    {0x16, NULL}, {0x18, "n"}, {0x19, ""},  {0x1c, "T"},  {0x1d, NULL}, {0x1f, "tc"}, {0x20, "n"},
    {0x27, NULL}, {0x28, "m"}, {0x3f, "n"}, {0x43, "4"},  {0x44, "8"},  {0x45, ""},   {0xc5, NULL},
    {0xd0, "n"},  {0xd1, ""},  {0xd2, "n"}, {0xd3, ""},   {0xd5, "n"},  {0xd7, NULL},
};

static const struct encoding of_collector[] = {
    {0, "n"},  {2, "nn"},  {6, "n"},  {8, "nn"},    {11, "n"}, {15, ""},
    {16, "n"}, {17, "nn"}, {20, "n"}, {24, "1nnn"}, {26, ""},  {31, NULL},
};

static const struct encoding of_bulk_memory[] = {
    {0, ""},    {8, "nn"}, {9, "n"},   {10, "nn"}, {11, "n"},
    {12, "nn"}, {13, "n"}, {14, "nn"}, {15, "n"},  {18, NULL},
};

static const struct encoding of_vectors[] = {
    {0, "m"},   {12, "88"}, {14, ""}, {21, "1"},   {35, ""},
    {84, "m1"}, {92, "m"},  {94, ""}, {276, NULL},
};

static const struct encoding of_atomics[] = {
    {0, "m"}, {3, "1"}, {4, NULL}, {16, "m"}, {79, NULL},
};

static const char *operands_in(const struct encoding *rows, size_t count, uint64_t opcode)
{
    while (rows[count - 1].first > opcode)
        count--;
    return rows[count - 1].operands;
}

#define OPERANDS_IN(rows, opcode) operands_in(rows, COUNT_OF(rows), opcode)

static const char *read_opcode(struct cursor *code)
{
    uint8_t opcode = cursor_u8(code);
    return opcode == 0xfb   ? OPERANDS_IN(of_collector, cursor_uleb(code))
           : opcode == 0xfc ? OPERANDS_IN(of_bulk_memory, cursor_uleb(code))
           : opcode == 0xfd ? OPERANDS_IN(of_vectors, cursor_uleb(code))
           : opcode == 0xfe ? OPERANDS_IN(of_atomics, cursor_uleb(code))
                            : OPERANDS_IN(plain, opcode);
}

static void skip_vector(struct cursor *code, char kind)
{
    enum {
        FIRST_CATCH_OF_ALL = 2 /* The kinds before it have a tag. */
    };
    for (uint64_t left = cursor_uleb(code); left && !code->failed; left--) {
        if (kind == 'c' && cursor_u8(code) < FIRST_CATCH_OF_ALL)
            cursor_uleb(code);
        if (kind == 'T')
            us_wasm_skip_value_type(code);
        else
            cursor_uleb(code);
    }
}

static void skip_operand(struct cursor *code, char kind)
{
    enum {
        NAMES_MEMORY = 0x40 /* In the alignment. */
    };
    if (kind == 'm' && cursor_uleb(code) & NAMES_MEMORY)
        cursor_uleb(code);
    if (kind == 'm' || kind == 'n')
        cursor_uleb(code);
    else if (kind == 't')
        us_wasm_skip_value_type(code);
    else if (kind == 'v' || kind == 'T' || kind == 'c')
        skip_vector(code, kind);
    else
        cursor_skip(code, (uint64_t)(kind - '0'));
}

/* Fails the cursor at an instruction that is not known. */
static void skip_instruction(struct cursor *code)
{
    const char *operands = read_opcode(code);
    if (!operands)
        cursor_fail(code);
    for (; operands && *operands; operands++)
        skip_operand(code, *operands);
}

static struct cursor instructions_of(const struct wasm_core *core,
                                     const struct wasm_function *function)
{
    struct cursor code =
        cursor_over(bytes_slice(core->code, function->start, function->end - function->start));
    for (uint64_t locals = cursor_uleb(&code); locals && !code.failed; locals--) {
        cursor_uleb(&code);
        us_wasm_skip_value_type(&code);
    }
    return code;
}

/* Tools differ on where a function begins, so its size and locals pass. So does unknown code. */
size_t us_count_misfits(const struct source_map *map, const struct wasm_core *core)
{
    const struct wasm_function *function = NULL;
    struct cursor code = {0};
    size_t misfits = 0, hint = 0;
    uint64_t first_instruction = 0;
    for (size_t i = 0; i < map->segments.count; i++) {
        uint64_t offset = map->segments.items[i].offset - wasm_code_start(core);
        const struct wasm_function *holder = wasm_function_near(core, offset, &hint);
        misfits += offset > core->code.size;
        if (!holder)
            continue;
        if (holder != function) {
            function = holder;
            code = instructions_of(core, function);
            first_instruction = cursor_offset(&code, core->code);
        }
        while (cursor_left(&code) && cursor_offset(&code, core->code) < offset)
            skip_instruction(&code);
        misfits += !code.failed && offset > first_instruction &&
                   cursor_offset(&code, core->code) != offset;
    }
    return misfits;
}
