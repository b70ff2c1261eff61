/* .ARM.exidx and .ARM.extab, as in sections 6, 7 and 10 of Arm's Exception Handling ABI. */
#include "unwind/tables/table.h"

enum {
    ENTRY_SIZE = 8,
    CANNOT_UNWIND = 1,
    MOST_OPCODES = 64,
    SP = UNSPOOL_ARM_SP,
    LR = UNSPOOL_ARM_LR,
    PC = UNSPOOL_ARM_PC,
};

struct exidx {
    const struct object *binary;
    struct bytes entries;
    uint64_t link_address;
};

static uint64_t target_of(uint64_t place, uint32_t word)
{
    return (uint32_t)(place + (uint64_t)sign_extend(word, 31));
}

static uint64_t start_of(const struct exidx *table, size_t index)
{
    struct cursor entry = cursor_at(table->entries, index * ENTRY_SIZE);
    uint32_t word = cursor_u32(&entry);
    return entry.failed ? UINT32_MAX
                        : target_of(table->link_address + index * ENTRY_SIZE, word) & ~UINT64_C(1);
}

/* Opcodes run from the high byte of each word down. Returns how many there are, or 0 on damage. */
static size_t gather_opcodes(const struct exidx *table, uint64_t place, uint32_t word,
                             uint8_t *opcodes)
{
    struct cursor more = {0};
    if (!(word >> 31)) {
        more = cursor_over(us_object_bytes_at(table->binary, target_of(place, word)));
        word = cursor_u32(&more);
    }
    /* The personality routines of gcc and LLVM keep the same opcodes after their own address. */
    bool is_compact = word >> 31, is_long = is_compact && (word >> 24 & 15);
    word = is_compact ? word : cursor_u32(&more);
    size_t words = is_long ? word >> 16 & 0xff : is_compact ? 0 : word >> 24, count = 0;
    if (words >= MOST_OPCODES / 4)
        return 0;
    for (int shift = is_long ? 8 : 16;; shift = 24, word = cursor_u32(&more)) {
        for (; shift >= 0; shift -= 8)
            opcodes[count++] = (uint8_t)(word >> shift);
        if (!words--)
            return more.failed ? 0 : count;
    }
}

static void pop(struct row *row, uint32_t registers)
{
    for (; registers; registers &= registers - 1, row->cfa.offset += 4)
        row->registers[__builtin_ctz(registers)] = rule_at_register(row->cfa.base, row->cfa.offset);
}

/* The row's CFA serves as the virtual sp. Returns false for opcodes that give no rule. */
static bool run_opcode(uint8_t opcode, struct cursor *rest, struct row *row)
{
    struct rule *cfa = &row->cfa;
    if (opcode < 0x80) {
        cfa->offset += (opcode & 0x40 ? -4 : 4) * ((opcode & 0x3f) + 1);
    } else if (opcode < 0x90) {
        uint32_t registers = (opcode & 15U) << 12 | (uint32_t)cursor_u8(rest) << 4;
        pop(row, registers);
        return registers != 0;
    } else if (opcode < 0xa0) {
        row->cfa = rule_is_register(opcode & 15, 0);
        return row->registers[opcode & 15].kind == RULE_UNCHANGED;
    } else if (opcode < 0xb0) {
        pop(row, ((2U << (opcode & 7)) - 1) << 4 | (opcode & 8 ? 1U << LR : 0));
    } else if (opcode == 0xb1) {
        pop(row, cursor_u8(rest) & 15);
    } else if (opcode == 0xb2) {
        cfa->offset += 0x204 + 4 * (int32_t)(cursor_uleb(rest) & 0x3fffff);
    } else if (opcode == 0xb3 || opcode == 0xc8 || opcode == 0xc9) {
        cfa->offset += 8 * ((cursor_u8(rest) & 15) + 1) + (opcode == 0xb3 ? 4 : 0);
    } else if (opcode >> 3 == 0xb8 >> 3 || opcode >> 3 == 0xd0 >> 3) {
        cfa->offset += 8 * ((opcode & 7) + 1) + (opcode < 0xc0 ? 4 : 0);
    } else {
        return false;
    }
    return true;
}

static enum lookup read_row(const struct exidx *table, size_t index, struct row *row)
{
    enum {
        FINISH = 0xb0
    };
    struct cursor entry = cursor_at(table->entries, index * ENTRY_SIZE + 4);
    uint32_t word = cursor_u32(&entry);
    if (word == CANNOT_UNWIND)
        return LOOKUP_NOT_COVERED;
    uint8_t opcodes[MOST_OPCODES];
    size_t count =
        gather_opcodes(table, table->link_address + index * ENTRY_SIZE + 4, word, opcodes);
    *row = (struct row){
        .start = start_of(table, index),
        .end = start_of(table, index + 1),
        .cfa = rule_is_register(SP, 0),
        .method = UNSPOOL_METHOD_ARM_EXIDX,
        .holds_only_at_calls = true,
    };
    struct cursor rest = cursor_over((struct bytes){opcodes, count});
    for (uint8_t opcode; cursor_left(&rest) && (opcode = cursor_u8(&rest)) != FINISH;) {
        if (!run_opcode(opcode, &rest, row))
            return LOOKUP_NOT_COVERED;
    }
    row->return_column = row->registers[PC].kind ? PC : LR;
    /* A call needs sp aligned to eight. clang forgets the padding around calls to outlined code. */
    row->is_rough = row->cfa.base == SP && row->cfa.offset % 8 && row->return_column == LR;
    for (struct rule *rule = row->registers; rule <= &row->registers[PC]; rule++) {
        if (rule->kind && rule->base == row->cfa.base)
            *rule = rule_at_cfa(rule->offset - row->cfa.offset);
    }
    return count && !rest.failed ? LOOKUP_FOUND : LOOKUP_DAMAGED;
}

static bool find_entry(const struct exidx *table, uint64_t link_address, size_t *index)
{
    size_t first = 0;
    for (size_t count = table->entries.size / ENTRY_SIZE; count > 1; count -= count / 2)
        first += start_of(table, first + count / 2) <= link_address ? count / 2 : 0;
    *index = first;
    return start_of(table, first) <= link_address && us_object_is_code(table->binary, link_address);
}

static enum lookup find(const void *table, uint64_t link_address, struct row *row)
{
    size_t index;
    return find_entry(table, link_address, &index) ? read_row(table, index, row)
                                                   : LOOKUP_NOT_COVERED;
}

/* Linkers merge neighbouring functions with equal entries, but never entries in .ARM.extab. */
static bool find_function(const void *opened, uint64_t link_address, uint64_t *start)
{
    const struct exidx *table = opened;
    size_t index;
    if (!find_entry(table, link_address, &index))
        return false;
    struct cursor entry = cursor_at(table->entries, index * ENTRY_SIZE + 4);
    uint32_t word = cursor_u32(&entry);
    *start = start_of(table, index);
    return !entry.failed && word != CANNOT_UNWIND && !(word >> 31);
}

static bool each_row(const void *opened, row_fn *visit, void *context)
{
    const struct exidx *table = opened;
    for (size_t i = 0; i < table->entries.size / ENTRY_SIZE; i++) {
        struct row row;
        enum lookup result = read_row(table, i, &row);
        if (result == LOOKUP_DAMAGED)
            us_warn(&table->binary->warner, "%s: entry %zu of .ARM.exidx is damaged",
                    table->binary->path, i);
        if (result == LOOKUP_FOUND && !visit(context, &row))
            return false;
    }
    return true;
}

static bool open_table(unspool_module *module, void *table)
{
    struct section *section = us_object_section(module->binary, ".ARM.exidx");
    if (!section || section->size < ENTRY_SIZE || module->binary->arch != UNSPOOL_ARCH_ARM)
        return false;
    *(struct exidx *)table = (struct exidx){
        module->binary, us_section_bytes(module->binary, section), section->link_address};
    return true;
}

const struct table_format us_exidx_format = {
    .open = open_table, .find = find, .each_row = each_row, .find_function = find_function};
