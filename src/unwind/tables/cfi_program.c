/* Running an FDE's instructions, to build its rows. */
#include "unwind/tables/cfi.h"

enum {
    DW_CFA_nop = 0x00,
    DW_CFA_set_loc = 0x01,
    DW_CFA_advance_loc1 = 0x02,
    DW_CFA_advance_loc2 = 0x03,
    DW_CFA_advance_loc4 = 0x04,
    DW_CFA_offset_extended = 0x05,
    DW_CFA_restore_extended = 0x06,
    DW_CFA_undefined = 0x07,
    DW_CFA_same_value = 0x08,
    DW_CFA_register = 0x09,
    DW_CFA_remember_state = 0x0a,
    DW_CFA_restore_state = 0x0b,
    DW_CFA_def_cfa = 0x0c,
    DW_CFA_def_cfa_register = 0x0d,
    DW_CFA_def_cfa_offset = 0x0e,
    DW_CFA_def_cfa_expression = 0x0f,
    DW_CFA_expression = 0x10,
    DW_CFA_offset_extended_sf = 0x11,
    DW_CFA_def_cfa_sf = 0x12,
    DW_CFA_def_cfa_offset_sf = 0x13,
    DW_CFA_val_offset = 0x14,
    DW_CFA_val_offset_sf = 0x15,
    DW_CFA_val_expression = 0x16,
    DW_CFA_AARCH64_negate_ra_state_with_pc = 0x2c,
    DW_CFA_AARCH64_negate_ra_state = 0x2d,
    DW_CFA_GNU_args_size = 0x2e,
    DW_CFA_GNU_negative_offset_extended = 0x2f,
    /* These three hold an operand in their low six bits. */
    DW_CFA_advance_loc = 0x40,
    DW_CFA_offset = 0x80,
    DW_CFA_restore = 0xc0,
};

enum {
    DEEPEST_REMEMBERED_STATE = 4, /* Compilers use one. They lie on a signal handler's stack. */
    LONGEST_INITIAL_INSTRUCTIONS = 1024, /* They run again for each FDE. */
};

struct state {
    /* An expression hides the CFA's register and offset, but later instructions build on them. */
    struct rule cfa, cfa_expression;
    struct rule registers[ROW_REGISTERS + 1]; /* The last takes the rules that we drop. */
};

struct machine {
    const struct cfi_section *section;
    const struct fde *fde;
    struct cursor code;
    uint64_t location;
    struct state now, initial;
    struct state remembered[DEEPEST_REMEMBERED_STATE];
    size_t depth;
};

static size_t column_of(uint64_t number)
{
    return (size_t)MIN(number, ROW_REGISTERS);
}

static struct rule *read_column(struct machine *machine)
{
    return &machine->now.registers[column_of(cursor_uleb(&machine->code))];
}

/* A register that we do not track gets a number that is never known. */
static uint8_t read_base(struct machine *machine)
{
    uint64_t number = cursor_uleb(&machine->code);
    return (uint8_t)MIN(number, UNSPOOL_REGISTER_COUNT);
}

static ALWAYS_INLINE int32_t read_offset(struct cursor *code, bool is_signed, int64_t factor)
{
    int64_t number = (int64_t)cursor_leb128(code, is_signed);
    int32_t offset;
    if (__builtin_mul_overflow(number, factor, &offset))
        cursor_fail(code);
    return offset;
}

static struct rule read_cfa_offset(struct machine *machine, enum rule_kind kind, bool is_signed)
{
    return (struct rule){(uint8_t)kind, 0,
                         read_offset(&machine->code, is_signed, machine->fde->data_alignment)};
}

static struct rule read_expression(struct machine *machine, enum rule_kind kind)
{
    size_t offset = cursor_offset(&machine->code, machine->section->bytes);
    cursor_skip(&machine->code, cursor_uleb(&machine->code));
    if (offset > INT32_MAX)
        cursor_fail(&machine->code);
    return (struct rule){(uint8_t)kind, 0, (int32_t)offset};
}

static void set_register_rule(struct machine *machine, uint8_t opcode)
{
    struct rule *rule = read_column(machine);
    switch (opcode) {
    case DW_CFA_offset_extended:
    case DW_CFA_offset_extended_sf:
        *rule = read_cfa_offset(machine, RULE_AT_CFA, opcode == DW_CFA_offset_extended_sf);
        break;
    case DW_CFA_val_offset:
    case DW_CFA_val_offset_sf:
        *rule = read_cfa_offset(machine, RULE_IS_CFA, opcode == DW_CFA_val_offset_sf);
        break;
    case DW_CFA_GNU_negative_offset_extended:
        *rule = read_cfa_offset(machine, RULE_AT_CFA, false);
        rule->offset = (int32_t)(0 - (uint32_t)rule->offset);
        break;
    case DW_CFA_restore_extended:
        *rule = machine->initial.registers[rule - machine->now.registers];
        break;
    case DW_CFA_undefined:
        *rule = (struct rule){.kind = RULE_UNDEFINED};
        break;
    case DW_CFA_same_value:
        *rule = (struct rule){.kind = RULE_UNCHANGED};
        break;
    case DW_CFA_register:
        *rule = rule_is_register(read_base(machine), 0);
        break;
    case DW_CFA_expression:
        *rule = read_expression(machine, RULE_AT_EXPRESSION);
        break;
    case DW_CFA_val_expression:
        *rule = read_expression(machine, RULE_IS_EXPRESSION);
        break;
    default:
        cursor_fail(&machine->code);
    }
}

static void set_cfa_register(struct machine *machine)
{
    machine->now.cfa.kind = RULE_IS_REGISTER;
    machine->now.cfa.base = read_base(machine);
    machine->now.cfa_expression.kind = RULE_UNCHANGED;
}

static void change_state(struct machine *machine, uint8_t opcode)
{
    struct state *now = &machine->now;
    switch (opcode) {
    case DW_CFA_nop:
    case DW_CFA_AARCH64_negate_ra_state: /* Every return address is stripped, signed or not. */
    case DW_CFA_AARCH64_negate_ra_state_with_pc:
        break;
    case DW_CFA_GNU_args_size:
        cursor_uleb(&machine->code);
        break;
    case DW_CFA_def_cfa:
        set_cfa_register(machine);
        now->cfa.offset = read_offset(&machine->code, false, 1);
        break;
    case DW_CFA_def_cfa_sf:
        set_cfa_register(machine);
        /* fall through */
    case DW_CFA_def_cfa_offset_sf:
        now->cfa.offset = read_offset(&machine->code, true, machine->fde->data_alignment);
        break;
    case DW_CFA_def_cfa_register:
        set_cfa_register(machine);
        break;
    case DW_CFA_def_cfa_expression:
        now->cfa_expression = read_expression(machine, RULE_IS_EXPRESSION);
        break;
    case DW_CFA_remember_state:
        if (machine->depth == DEEPEST_REMEMBERED_STATE)
            cursor_fail(&machine->code);
        else
            machine->remembered[machine->depth++] = *now;
        break;
    case DW_CFA_restore_state:
        if (machine->depth == 0)
            cursor_fail(&machine->code);
        else
            *now = machine->remembered[--machine->depth];
        break;
    default:
        set_register_rule(machine, opcode);
    }
}

/* Runs one of the rarer instructions, and returns the location after it. */
static NOINLINE uint64_t run_instruction(struct machine *machine, uint8_t opcode)
{
    const struct fde *fde = machine->fde;
    if (opcode == DW_CFA_set_loc)
        return us_cfi_pointer(machine->section, &machine->code, fde->pointer_encoding);
    if (opcode == DW_CFA_advance_loc4)
        return machine->location + cursor_u32(&machine->code) * fde->code_alignment;
    change_state(machine, opcode);
    return machine->location;
}

/*
 * Runs until the row that holds at `target` is complete, and returns where that row ends. A first
 * lookup spends most of its time here, so the common instructions have the cursor in registers.
 */
static uint64_t run_to(struct machine *machine, uint64_t target)
{
    const struct fde *fde = machine->fde;
    struct state *now = &machine->now;
    struct cursor code = machine->code;
    uint64_t end = fde->end;
    while (cursor_left(&code)) {
        uint8_t opcode = cursor_u8(&code), operand = opcode & 0x3f;
        uint64_t next = machine->location;
        if (opcode - operand == DW_CFA_advance_loc) {
            next += operand * fde->code_alignment;
        } else if (opcode == DW_CFA_def_cfa_offset) {
            now->cfa.offset = read_offset(&code, false, 1);
        } else if (opcode - operand == DW_CFA_offset) {
            now->registers[column_of(operand)] =
                rule_at_cfa(read_offset(&code, false, fde->data_alignment));
        } else if (opcode - operand == DW_CFA_restore) {
            now->registers[column_of(operand)] = machine->initial.registers[column_of(operand)];
        } else if (opcode == DW_CFA_advance_loc1) {
            next += cursor_u8(&code) * fde->code_alignment;
        } else if (opcode == DW_CFA_advance_loc2) {
            next += cursor_u16(&code) * fde->code_alignment;
        } else {
            machine->code = code;
            next = run_instruction(machine, opcode);
            code = machine->code;
        }
        if (next > target) {
            end = MIN(next, end);
            break;
        }
        if (next < machine->location)
            cursor_fail(&code);
        machine->location = next;
    }
    machine->code = code;
    return end;
}

static void start(struct machine *machine, const struct cfi_section *section, const struct fde *fde)
{
    machine->section = section;
    machine->fde = fde;
    machine->code = cursor_over(fde->initial_instructions);
    machine->location = fde->start;
    machine->now = machine->initial = (struct state){.cfa.kind = RULE_UNDEFINED};
    machine->depth = 0;
    if (cursor_left(&machine->code) > LONGEST_INITIAL_INSTRUCTIONS)
        cursor_fail(&machine->code);
    run_to(machine, UINT64_MAX);
    machine->initial = machine->now;
    machine->location = fde->start;
    if (!machine->code.failed)
        machine->code = cursor_over(fde->instructions);
}

static bool take_row(const struct machine *machine, uint64_t end, struct row *row)
{
    const struct state *now = &machine->now;
    row->end = end;
    row->start = machine->location;
    row->function_start = machine->fde->start;
    row->function_end = machine->fde->end;
    row->expressions = machine->section->bytes;
    row->cfa = now->cfa_expression.kind ? now->cfa_expression : now->cfa;
    memcpy(row->registers, now->registers, sizeof row->registers);
    /* All after the rules is cleared, as clearing the whole row would slow each first lookup. */
    memset(&row->return_column, 0, sizeof *row - offsetof(struct row, return_column));
    row->return_column = machine->fde->return_column;
    row->method =
        machine->section->is_eh_frame ? UNSPOOL_METHOD_EH_FRAME : UNSPOOL_METHOD_DEBUG_FRAME;
    row->is_signal_frame = machine->fde->is_signal_frame;
    return !machine->code.failed;
}

static bool has_frame(const struct machine *machine)
{
    const struct state *now = &machine->now;
    return now->cfa_expression.kind || now->cfa.offset != machine->initial.cfa.offset ||
           now->cfa.base != machine->initial.cfa.base;
}

/*
 * Also finds whether a frame is made and never taken down. clang's tables for Arm, and until
 * version 15 for aarch64, leave out the epilogues.
 */
static bool build_row_and_seek_epilogue(struct machine *machine, uint64_t link_address,
                                        struct row *row)
{
    const struct fde *fde = machine->fde;
    bool is_built = false, had_frame = false, is_exact = false;
    while (machine->location < fde->end && !machine->code.failed && !(is_built && is_exact)) {
        uint64_t end = run_to(machine, machine->location);
        if (!is_built && end > link_address)
            is_built = take_row(machine, end, row);
        /* A part that is entered with a frame is no function, so its code says too little. */
        is_exact |= has_frame(machine) ? machine->location == fde->start : had_frame;
        had_frame = has_frame(machine);
        machine->location = end;
    }
    row->holds_only_at_calls = had_frame && !is_exact;
    return is_built;
}

bool us_cfi_row_at(const struct cfi_section *section, const struct fde *fde, uint64_t link_address,
                   struct row *row)
{
    struct machine machine;
    start(&machine, section, fde);
    bool call_pushes_nothing = !machine.initial.cfa.offset;
    if ((call_pushes_nothing || section->is_apple) && !fde->is_signal_frame)
        return build_row_and_seek_epilogue(&machine, link_address, row);
    return take_row(&machine, run_to(&machine, link_address), row);
}

enum lookup us_cfi_each_row(const struct cfi_section *section, const struct fde *fde, row_fn *visit,
                            void *context)
{
    struct machine machine;
    struct row row;
    start(&machine, section, fde);
    for (; machine.location < fde->end; machine.location = row.end) {
        if (!take_row(&machine, run_to(&machine, machine.location), &row))
            return LOOKUP_DAMAGED;
        if (!visit(context, &row))
            return LOOKUP_FOUND;
    }
    return LOOKUP_NOT_COVERED;
}
