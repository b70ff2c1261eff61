#include "unwind/expression.h"

#include "unwind/evaluate.h"

enum {
    DEEPEST_STACK = 32,
    MOST_OPERATIONS = 1000,
};

struct machine {
    const struct frame_view *frame;
    struct bytes program;
    struct cursor code;
    enum evaluation status; /* The first failure. */
    uint64_t stack[DEEPEST_STACK];
    size_t depth;
};

static uint64_t fail(struct machine *machine, enum evaluation why)
{
    if (machine->status == EVALUATED)
        machine->status = why;
    return 0;
}

static void push(struct machine *machine, uint64_t value)
{
    if (machine->depth == DEEPEST_STACK)
        fail(machine, EVALUATION_DAMAGED);
    else
        machine->stack[machine->depth++] = value & arch_word_mask(machine->frame->arch);
}

static uint64_t pick(struct machine *machine, size_t below_top)
{
    if (below_top >= machine->depth)
        return fail(machine, EVALUATION_DAMAGED);
    return machine->stack[machine->depth - 1 - below_top];
}

static uint64_t pop(struct machine *machine)
{
    return machine->depth ? machine->stack[--machine->depth] : fail(machine, EVALUATION_DAMAGED);
}

static int64_t as_signed(const struct machine *machine, uint64_t value)
{
    return sign_extend(value, 8U * machine->frame->arch->word_size);
}

static uint64_t combine(struct machine *machine, uint8_t opcode)
{
    uint64_t b = pop(machine), a = pop(machine);
    int64_t signed_a = as_signed(machine, a), signed_b = as_signed(machine, b);
    switch (opcode) {
    case DW_OP_and:
        return a & b;
    case DW_OP_or:
        return a | b;
    case DW_OP_xor:
        return a ^ b;
    case DW_OP_plus:
        return a + b;
    case DW_OP_minus:
        return a - b;
    case DW_OP_mul:
        return a * b;
    case DW_OP_div:
        if (b == 0)
            break;
        return signed_b == -1 ? 0 - a : (uint64_t)(signed_a / signed_b);
    case DW_OP_mod:
        if (b == 0)
            break;
        return a % b;
    case DW_OP_shl:
        return b < 64 ? a << b : 0;
    case DW_OP_shr:
        return b < 64 ? a >> b : 0;
    case DW_OP_shra:
        return (uint64_t)(signed_a >> MIN(b, 63));
    case DW_OP_eq:
        return a == b;
    case DW_OP_ne:
        return a != b;
    case DW_OP_ge:
        return signed_a >= signed_b;
    case DW_OP_gt:
        return signed_a > signed_b;
    case DW_OP_le:
        return signed_a <= signed_b;
    case DW_OP_lt:
        return signed_a < signed_b;
    default:
        break;
    }
    return fail(machine, EVALUATION_DAMAGED);
}

static uint64_t read_based(struct machine *machine, uint64_t number)
{
    const unspool_registers *registers = machine->frame->registers;
    uint64_t offset = (uint64_t)cursor_sleb(&machine->code);
    if (!register_is_known(registers, number))
        return fail(machine, EVALUATION_NEEDS_REGISTER);
    return registers->value[number] + offset;
}

static uint64_t read_memory(struct machine *machine, size_t size)
{
    uint64_t address = pop(machine), value;
    if (machine->status != EVALUATED || size == 0 || size > machine->frame->arch->word_size)
        return fail(machine, EVALUATION_DAMAGED);
    if (!snapshot_read(machine->frame->snapshot, address, size, &value))
        return fail(machine, need_of_address(machine->frame, address));
    return value;
}

/* For the operations that push one value. */
static uint64_t compute(struct machine *machine, uint8_t opcode)
{
    struct cursor *code = &machine->code;
    uint8_t word_size = machine->frame->arch->word_size;
    if (opcode >= DW_OP_lit0 && opcode <= DW_OP_lit31)
        return opcode - (unsigned)DW_OP_lit0;
    if (opcode >= DW_OP_breg0 && opcode <= DW_OP_breg31)
        return read_based(machine, opcode - (unsigned)DW_OP_breg0);
    if (opcode >= DW_OP_const1u && opcode <= DW_OP_const8s) {
        unsigned size = 1U << (opcode - DW_OP_const1u) / 2;
        uint64_t value = cursor_uint(code, size);
        return opcode & 1 ? (uint64_t)sign_extend(value, 8 * size) : value;
    }
    switch (opcode) {
    case DW_OP_addr:
        return cursor_uint(code, word_size) + machine->frame->load_bias;
    case DW_OP_constu:
    case DW_OP_consts:
        return cursor_leb128(code, opcode == DW_OP_consts);
    case DW_OP_bregx:
        return read_based(machine, cursor_uleb(code));
    case DW_OP_deref:
        return read_memory(machine, word_size);
    case DW_OP_deref_size:
        return read_memory(machine, cursor_u8(code));
    case DW_OP_dup:
        return pick(machine, 0);
    case DW_OP_over:
        return pick(machine, 1);
    case DW_OP_pick:
        return pick(machine, cursor_u8(code));
    case DW_OP_abs: {
        uint64_t value = pop(machine);
        return as_signed(machine, value) < 0 ? 0 - value : value;
    }
    case DW_OP_neg:
        return 0 - pop(machine);
    case DW_OP_not:
        return ~pop(machine);
    case DW_OP_plus_uconst:
        return pop(machine) + cursor_uleb(code);
    default:
        return combine(machine, opcode);
    }
}

/* Moves the top value down, under the next `places` values. */
static void sink_top(struct machine *machine, size_t places)
{
    uint64_t top = pick(machine, 0);
    pick(machine, places);
    if (machine->status != EVALUATED)
        return;
    uint64_t *lowest = &machine->stack[machine->depth - 1 - places];
    memmove(lowest + 1, lowest, places * sizeof *lowest);
    *lowest = top;
}

static void branch(struct machine *machine, bool is_taken)
{
    int16_t distance = (int16_t)cursor_u16(&machine->code);
    uint64_t here = cursor_offset(&machine->code, machine->program);
    if (is_taken && !machine->code.failed)
        machine->code = cursor_at(machine->program, here + (uint64_t)distance);
}

enum evaluation us_evaluate_expression(const struct frame_view *frame, struct cursor expression,
                                       const uint64_t *initial, uint64_t *result)
{
    struct machine machine = {.frame = frame};
    machine.code = cursor_take(&expression, cursor_uleb(&expression));
    machine.program = cursor_rest(&machine.code);
    if (initial)
        push(&machine, *initial);

    for (int budget = MOST_OPERATIONS; cursor_left(&machine.code) && !machine.status; budget--) {
        uint8_t opcode = cursor_u8(&machine.code);
        if (budget == 0)
            fail(&machine, EVALUATION_DAMAGED);
        else if (opcode == DW_OP_drop)
            pop(&machine);
        else if (opcode == DW_OP_swap || opcode == DW_OP_rot)
            sink_top(&machine, opcode == DW_OP_swap ? 1 : 2);
        else if (opcode == DW_OP_skip || opcode == DW_OP_bra)
            branch(&machine, opcode == DW_OP_skip || pop(&machine));
        else if (opcode != DW_OP_nop)
            push(&machine, compute(&machine, opcode));
    }
    if (machine.code.failed)
        fail(&machine, EVALUATION_DAMAGED);
    *result = pop(&machine);
    return machine.status;
}
