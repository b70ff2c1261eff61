#include "unwind/tables/pdb/program.h"

#include "unwind/analysis/values.h"

enum {
    WORD = 4,
    REGISTER_COUNT = UNSPOOL_X86_EIP + 1,
    FIRST_CODEVIEW_REGISTER = 17, /* eax. The next seven are in DWARF's order too. */
    MOST_VARIABLES = REGISTER_COUNT + 12,
    MOST_OPERANDS = 8,
};

struct variable {
    struct bytes name;
    struct value value;
};

struct operand {
    struct value value;
    struct variable *variable; /* NULL unless it can be assigned to. */
};

struct machine {
    struct frame_sizes sizes;
    struct variable variables[MOST_VARIABLES]; /* The registers come first. */
    struct operand operands[MOST_OPERANDS];
    size_t variable_count, depth;
    bool failed;
};

static struct value constant(uint32_t number)
{
    return (struct value){REGISTER_ZERO, false, (int32_t)number};
}

static bool is_word(struct bytes token, const char *word)
{
    return bytes_equal(token, bytes_of_string(word));
}

static bool read_number(struct cursor digits, uint32_t *number)
{
    bool is_negative = cursor_left(&digits) > 1 && *digits.at == '-';
    cursor_skip(&digits, is_negative);
    for (*number = 0; cursor_left(&digits);) {
        uint32_t digit = cursor_u8(&digits) - (uint32_t)'0';
        if (digit > 9)
            return false;
        *number = *number * 10 + (is_negative ? -digit : digit);
    }
    return true;
}

/* A register goes by its name or by its number. */
static struct variable *find_variable(struct machine *machine, struct bytes name)
{
    uint32_t number;
    if (read_number(cursor_at(name, 1), &number) &&
        number - FIRST_CODEVIEW_REGISTER < UNSPOOL_X86_EIP)
        return &machine->variables[number - FIRST_CODEVIEW_REGISTER];
    for (size_t i = 0; i < machine->variable_count; i++) {
        if (bytes_equal(machine->variables[i].name, name))
            return &machine->variables[i];
    }
    if (machine->variable_count == MOST_VARIABLES)
        return NULL;
    machine->variables[machine->variable_count] = (struct variable){name, unknown};
    return &machine->variables[machine->variable_count++];
}

static struct operand read_operand(struct machine *machine, struct bytes token)
{
    struct frame_sizes sizes = machine->sizes;
    struct operand operand = {unknown, NULL};
    uint32_t number;
    if (token.data[0] == '$' && (operand.variable = find_variable(machine, token)))
        operand.value = operand.variable->value;
    else if (read_number(cursor_over(token), &number))
        operand.value = constant(number);
    else if (is_word(token, ".cbLocals"))
        operand.value = constant(sizes.locals);
    else if (is_word(token, ".cbSavedRegs"))
        operand.value = constant(sizes.saved_registers);
    else if (is_word(token, ".cbParams"))
        operand.value = constant(sizes.parameters);
    else if (is_word(token, ".raSearch") || is_word(token, ".raSearchStart"))
        operand.value =
            (struct value){UNSPOOL_X86_ESP, false, (int32_t)(sizes.locals + sizes.saved_registers)};
    return operand;
}

static struct operand pop(struct machine *machine)
{
    machine->failed |= !machine->depth;
    return machine->depth ? machine->operands[--machine->depth] : (struct operand){unknown, NULL};
}

/* No rule can hold the result of another operator, such as '@', which aligns. */
static struct value combine(uint8_t sign, struct value left, struct value right)
{
    bool swaps = sign == '+' && left.base == REGISTER_ZERO;
    struct value result = swaps ? right : left, addend = swaps ? left : right;
    if ((sign != '+' && sign != '-') || result.is_loaded || addend.base != REGISTER_ZERO)
        return unknown;
    uint32_t amount = (uint32_t)addend.offset;
    result.offset = (int32_t)((uint32_t)result.offset + (sign == '+' ? amount : -amount));
    return result;
}

static void run_token(struct machine *machine, struct bytes token)
{
    uint8_t sign = token.size == 1 ? token.data[0] : 0;
    struct operand result = {unknown, NULL};
    if (sign == '=') {
        struct value value = pop(machine).value;
        struct variable *variable = pop(machine).variable;
        if (variable)
            variable->value = value;
        machine->failed |= !variable;
        return;
    }
    if (sign == '^') {
        struct value address = pop(machine).value;
        if (!address.is_loaded && address.base < REGISTER_COUNT)
            result.value = (struct value){address.base, true, address.offset};
    } else if (sign && strchr("+-*/%@", sign)) {
        struct value right = pop(machine).value;
        result.value = combine(sign, pop(machine).value, right);
    } else {
        result = read_operand(machine, token);
    }
    machine->failed |= machine->depth == MOST_OPERANDS;
    if (!machine->failed)
        machine->operands[machine->depth++] = result;
}

static void run(struct machine *machine, struct bytes program)
{
    machine->failed = program.size >= LONGEST_FRAME_PROGRAM;
    for (struct cursor cursor = cursor_over(program); cursor_left(&cursor) && !machine->failed;) {
        struct cursor word = cursor_over(cursor_until(&cursor, ' '));
        /* Microsoft's compiler sometimes leaves out the space after an assignment. */
        if (cursor_left(&word) && *word.at == '=')
            run_token(machine, cursor_bytes(&word, 1));
        if (cursor_left(&word))
            run_token(machine, cursor_rest(&word));
    }
}

bool us_run_frame_program(struct bytes program, struct frame_sizes sizes, struct row *row)
{
    static const char names[REGISTER_COUNT][5] = {"$eax", "$ecx", "$edx", "$ebx", "$esp",
                                                  "$ebp", "$esi", "$edi", "$eip"};
    struct machine machine = {sizes, .variable_count = REGISTER_COUNT};
    for (unsigned number = 0; number < REGISTER_COUNT; number++)
        machine.variables[number] =
            (struct variable){bytes_of_string(names[number]), initial(number)};
    run(&machine, program);

    /* Some programs also pop the parameters. Our sp is the caller's at its call. */
    struct value link = machine.variables[UNSPOOL_X86_EIP].value;
    if (machine.failed || !link.is_loaded || link.offset < 0 || link.offset > INT32_MAX / 2)
        return false;
    struct value cfa = {link.base, false, link.offset + WORD};
    row->cfa = rule_is_register(cfa.base, cfa.offset);
    for (unsigned number = 0; number < REGISTER_COUNT; number++) {
        if (number != UNSPOOL_X86_ESP)
            row->registers[number] = us_rule_of_value(machine.variables[number].value, number, cfa);
    }
    return true;
}
