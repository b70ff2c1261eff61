#include "unwind/evaluate.h"

#include "unwind/tables/breakpad/postfix.h"

static enum evaluation value_of_register(const struct frame_view *frame, unsigned number,
                                         uint64_t *value)
{
    if (!register_is_known(frame->registers, number))
        return EVALUATION_NEEDS_REGISTER;
    *value = frame->registers->value[number];
    return EVALUATED;
}

/* The rule's value or, for a register that is saved in memory, its address. */
static enum evaluation locate(const struct frame_view *frame, const struct row *row,
                              struct rule rule, const uint64_t *cfa, uint64_t *value)
{
    enum evaluation result = EVALUATION_DAMAGED;
    *value = 0;
#if UNSPOOL_WITH_BREAKPAD
    if (rule.kind == RULE_IS_EXPRESSION && row->has_postfix_expressions)
        return us_evaluate_postfix(frame, cursor_at(row->expressions, (uint32_t)rule.offset), cfa,
                                   value);
#endif
    if (rule.kind == RULE_AT_EXPRESSION || rule.kind == RULE_IS_EXPRESSION)
        return us_evaluate_expression(frame, cursor_at(row->expressions, (uint32_t)rule.offset),
                                      cfa, value);
    if (rule.kind == RULE_IS_REGISTER || rule.kind == RULE_AT_REGISTER) {
        result = value_of_register(frame, rule.base, value);
    } else if (cfa && (rule.kind == RULE_AT_CFA || rule.kind == RULE_IS_CFA)) {
        *value = *cfa;
        result = EVALUATED;
    }
    *value = (*value + (uint64_t)rule.offset) & arch_word_mask(frame->arch);
    return result;
}

static enum evaluation evaluate_cfa(const struct frame_view *frame, const struct row *row,
                                    uint64_t *cfa)
{
    enum evaluation result = locate(frame, row, row->cfa, NULL, cfa);
    uint64_t slot = *cfa;
    if (result == EVALUATED && rule_is_in_memory(row->cfa) &&
        !snapshot_read(frame->snapshot, slot, frame->arch->word_size, cfa))
        return need_of_address(frame, slot);
    return result;
}

static enum evaluation evaluate_register(const struct frame_view *frame, const struct row *row,
                                         unsigned number, uint64_t cfa, uint64_t *value)
{
    struct rule rule = row->registers[number];
    if (rule.kind == RULE_UNCHANGED)
        return value_of_register(frame, number, value);
    enum evaluation result = locate(frame, row, rule, &cfa, value);
    if (result != EVALUATED || !rule_is_in_memory(rule))
        return result;

    uint64_t slot = *value;
    /* gcc's rule for a realigned frame, "fp is at [fp]", outlasts the pop and points above it. */
    if (number == frame->arch->fp && rule.kind != RULE_AT_CFA && !row->is_signal_frame &&
        slot >= cfa && register_is_known(frame->registers, number) &&
        slot == frame->registers->value[number])
        return value_of_register(frame, number, value);
    if (snapshot_read(frame->snapshot, slot, frame->arch->word_size, value))
        return EVALUATED;
    /* Compilers keep a rule after the pop that ends it. The slot is then below sp. */
    bool was_popped = slot < frame->registers->value[frame->arch->sp];
    if (was_popped && number != frame->arch->pc && number != frame->arch->sp)
        return value_of_register(frame, number, value);
    return row->has_left_stack ? EVALUATION_NEEDS_OTHER_STACK : need_of_address(frame, slot);
}

enum evaluation us_evaluate_row(const struct frame_view *frame, const struct row *row,
                                unspool_registers *caller)
{
    const struct arch *arch = frame->arch;
    uint64_t cfa, pc, sp;
    if (row->follows_clone && !register_is_known(frame->registers, 0))
        return EVALUATION_NEEDS_REGISTER;
    if (row->follows_clone && !frame->registers->value[0])
        return EVALUATION_AT_ROOT;
    enum evaluation result = evaluate_cfa(frame, row, &cfa);
    if (result != EVALUATED)
        return result;
    if (row->return_column == arch->pc && row->registers[arch->pc].kind == RULE_UNCHANGED)
        return EVALUATION_DAMAGED;
    result = evaluate_register(frame, row, row->return_column, cfa, &pc);
    if (result != EVALUATED)
        return result;
    sp = cfa;
    if (row->registers[arch->sp].kind > RULE_UNDEFINED) {
        result = evaluate_register(frame, row, arch->sp, cfa, &sp);
        if (result != EVALUATED)
            return result;
    }

    /* Scratch registers too stay as they were: assembly keeps its CFA in them across calls. */
    *caller = *frame->registers;
    for (unsigned number = 0; number < ROW_REGISTERS; number++) {
        uint64_t value;
        if (row->registers[number].kind == RULE_UNCHANGED)
            continue;
        if (evaluate_register(frame, row, number, cfa, &value) == EVALUATED)
            register_set(caller, number, value);
        else
            register_forget(caller, number);
    }
    register_forget(caller, row->return_column);
    register_set(caller, arch->pc, pc);
    register_set(caller, arch->sp, sp);
    if (row->has_signed_pointers) {
        caller->value[arch->sp] &= frame->snapshot->address_mask;
        caller->value[arch->fp] &= frame->snapshot->address_mask;
    }
    return EVALUATED;
}
