/* Turns what the tracker saw along a path into a row. */
#include "unwind/analysis/values.h"

/* ---- Looking back to the entry ---- */

/* How to find a slot of a realigned frame. RULE_UNDEFINED if it is none, or has been popped. */
static struct rule rule_in_realigned_frame(const struct tracker *tracker, struct value slot)
{
    const struct arch *arch = tracker->arch;
    struct value sp = tracker->registers[arch->sp];
    unsigned holder =
        counts_from(tracker->registers[arch->fp], BASE_REALIGNED) ? arch->fp : arch->sp;
    struct value base = tracker->registers[holder];
    bool is_live =
        counts_from(sp, BASE_REALIGNED) ? slot.offset >= sp.offset : sp.base == REGISTER_UNKNOWN;
    int32_t offset;
    if (slot.base != BASE_REALIGNED || !counts_from(base, BASE_REALIGNED) || !is_live ||
        __builtin_sub_overflow(slot.offset, base.offset, &offset))
        return (struct rule){.kind = RULE_UNDEFINED};
    return rule_at_register(holder, offset);
}

/* The caller's value is in the first live slot that took it, or else still in some register. */
static struct rule rule_after_entry(const struct tracker *tracker, unsigned number, int32_t cfa)
{
    struct value sp = tracker->registers[tracker->arch->sp];
    for (size_t i = 0; i < tracker->slot_count; i++) {
        if (!is_same(tracker->slots[i].value, initial(number)))
            continue;
        struct value address = tracker->slots[i].address, slot = plus(address, -cfa);
        bool is_popped = counts_from(sp, tracker->arch->sp) && address.offset < sp.offset;
        if (slot.base == tracker->arch->sp && !is_popped && slot.offset < 0)
            return rule_at_cfa(slot.offset);
        struct rule rule = rule_in_realigned_frame(tracker, address);
        if (rule.kind != RULE_UNDEFINED)
            return rule;
    }
    if (is_same(tracker->registers[number], initial(number)))
        return (struct rule){.kind = RULE_UNCHANGED};
    unsigned holder = us_tracker_holder_of(tracker, number);
    return holder == REGISTER_UNKNOWN ? (struct rule){.kind = RULE_UNDEFINED}
                                      : rule_is_register(holder, 0);
}

/* The ABIs mark the outermost frame by clearing its links, with no copy kept. */
static bool was_cleared(const struct tracker *tracker, unsigned number)
{
    return is_same(tracker->registers[number], initial(REGISTER_ZERO)) &&
           rule_after_entry(tracker, number, 0).kind == RULE_UNDEFINED;
}

static bool find_cfa_in_registers(const struct tracker *tracker, uint64_t candidates, int32_t cfa,
                                  struct row *row)
{
    for (; candidates; candidates &= candidates - 1) {
        unsigned number = (unsigned)__builtin_ctzll(candidates);
        struct value value = plus(tracker->registers[number], -cfa);
        if (counts_from(value, tracker->arch->sp) && value.offset != INT32_MIN) {
            row->cfa = rule_is_register(number, -value.offset);
            return true;
        }
    }
    return false;
}

/* The saved sp serves as the row's CFA. It lies `*shift` bytes below the true one. */
static bool find_cfa_in_slots(const struct tracker *tracker, int32_t cfa, int32_t *shift,
                              struct row *row)
{
    for (size_t i = 0; i < tracker->slot_count; i++) {
        struct value value = plus(tracker->slots[i].value, -cfa);
        struct rule rule = rule_in_realigned_frame(tracker, tracker->slots[i].address);
        if (counts_from(value, tracker->arch->sp) && rule.kind != RULE_UNDEFINED &&
            value.offset != INT32_MIN) {
            row->cfa = rule;
            *shift = -value.offset;
            return true;
        }
    }
    return false;
}

static bool find_cfa_after_entry(const struct tracker *tracker, int32_t cfa, int32_t *shift,
                                 struct row *row)
{
    const struct arch *arch = tracker->arch;
    /* While gcc realigns sp, and fp is still the caller's, any register may hold the way back. */
    bool has_fp = is_same(tracker->registers[arch->fp], initial(arch->fp)) ||
                  rule_after_entry(tracker, arch->fp, cfa).kind == RULE_AT_REGISTER;
    /* Under a frame record, hand-written code pushes in loops, and has its callees pop. */
    bool has_record =
        !arch_has_link_register(arch) &&
        is_same(tracker->registers[arch->fp], plus(initial(arch->sp), -arch->word_size)) &&
        is_same(us_tracker_load(tracker, tracker->registers[arch->fp]), initial(arch->fp));
    struct value sp = plus(tracker->registers[arch->sp], -cfa);
    if (!has_record && counts_from(sp, arch->sp))
        return sp.offset <= -arch_call_size(arch) &&
               find_cfa_in_registers(tracker, UINT64_C(1) << arch->sp, cfa, row);
    /* A slot comes before a register, which a later round of a loop may have changed. */
    return find_cfa_in_registers(tracker, UINT64_C(1) << arch->fp, cfa, row) ||
           find_cfa_in_slots(tracker, cfa, shift, row) ||
           find_cfa_in_registers(
               tracker, has_fp ? (UINT64_C(1) << ROW_REGISTERS) - 1 : arch->preserved, cfa, row);
}

static struct rule rule_of_sp(int32_t above_cfa)
{
    return (struct rule){above_cfa ? RULE_IS_CFA : RULE_UNCHANGED, 0, above_cfa};
}

bool us_row_after_entry(const struct tracker *tracker, int32_t pushed, struct row *row)
{
    const struct arch *arch = tracker->arch;
    if (was_cleared(tracker, arch->fp) || was_cleared(tracker, arch->return_column)) {
        row->end_of_walk = UNSPOOL_END_ROOT;
        return true;
    }
    struct value sp = tracker->registers[arch->sp];
    row->has_left_stack = sp.base < ROW_REGISTERS && sp.base != arch->sp;
    int32_t cfa = pushed + arch_call_size(arch), shift = 0;
    struct rule link = arch_has_link_register(arch)
                           ? rule_after_entry(tracker, arch->return_column, cfa)
                           : rule_at_cfa(-arch->word_size);
    if (link.kind == RULE_UNDEFINED || !find_cfa_after_entry(tracker, cfa, &shift, row))
        return false;
    for (unsigned number = 0; number < ROW_REGISTERS; number++) {
        if (arch_preserves(arch, number))
            row->registers[number] = rule_after_entry(tracker, number, cfa);
    }
    row->registers[arch->return_column] = link;
    row->registers[arch->sp] = rule_of_sp(shift);
    for (unsigned number = 0; shift && number < ROW_REGISTERS; number++) {
        struct rule *rule = &row->registers[number];
        if (rule->kind == RULE_AT_CFA)
            rule->offset = (int32_t)((int64_t)rule->offset + shift);
    }
    return true;
}

/* ---- Looking ahead to a return ---- */

struct rule us_rule_of_value(struct value value, unsigned number, struct value cfa)
{
    if (value.base == BASE_SAVED_SP && value.is_loaded && cfa.base == BASE_SAVED_SP)
        return rule_at_cfa(value.offset);
    if (value.base >= ROW_REGISTERS)
        return (struct rule){.kind = RULE_UNDEFINED};
    if (is_same(value, initial(number)))
        return (struct rule){.kind = RULE_UNCHANGED};
    if (!value.is_loaded)
        return rule_is_register(value.base, value.offset);
    int32_t offset;
    if (value.base != cfa.base || __builtin_sub_overflow(value.offset, cfa.offset, &offset))
        return rule_at_register(value.base, value.offset);
    return rule_at_cfa(offset);
}

static struct rule rule_before_return(const struct arch *arch, struct value value, unsigned number,
                                      struct value cfa)
{
    bool is_below_sp = value.is_loaded && value.base == arch->sp && value.offset < 0;
    return us_rule_of_value(is_below_sp ? unknown : value, number, cfa);
}

/* The caller's value of a register, by the row that holds at the path's end. NULL is a return's. */
static struct value callers_value(const struct tracker *tracker, const struct row *at_end,
                                  unsigned number, struct value cfa)
{
    const struct arch *arch = tracker->arch;
    struct rule rule = at_end               ? at_end->registers[number]
                       : number == arch->pc ? rule_at_cfa(-arch->word_size)
                                            : (struct rule){.kind = RULE_UNCHANGED};
    if (rule.kind == RULE_AT_CFA)
        return us_tracker_load(tracker, plus(cfa, rule.offset));
    return rule.kind == RULE_UNCHANGED ? tracker->registers[number] : unknown;
}

static bool find_row_at_start(const struct tracker *tracker, const struct row *at_end,
                              struct value cfa, struct row *row)
{
    const struct arch *arch = tracker->arch;
    struct value target = callers_value(tracker, at_end, arch->return_column, cfa);
    struct rule link = rule_before_return(arch, target, arch->return_column, cfa);
    int32_t least = rule_is_in_memory(link) && cfa.base == arch->sp ? arch_call_size(arch) : 0;
    struct value slot = tracker->saved_sp;
    bool is_saved = counts_from(cfa, BASE_SAVED_SP);
    if ((!is_saved && !counts_from_register(cfa)) || cfa.offset < least ||
        link.kind == RULE_UNDEFINED)
        return false;
    /* A saved sp serves as the row's CFA. */
    row->cfa = is_saved ? rule_at_register(slot.base, slot.offset)
                        : rule_is_register(cfa.base, cfa.offset);
    row->registers[arch->sp] = rule_of_sp(is_saved ? cfa.offset : 0);
    for (unsigned number = 0; number < ROW_REGISTERS; number++) {
        if (arch_preserves(arch, number))
            row->registers[number] =
                rule_before_return(arch, callers_value(tracker, at_end, number, cfa), number, cfa);
    }
    row->registers[arch->return_column] = link;
    return true;
}

bool us_row_before_return(const struct tracker *tracker, struct row *row)
{
    struct value sp = tracker->registers[tracker->arch->sp];
    return find_row_at_start(tracker, NULL, plus(sp, arch_call_size(tracker->arch)), row);
}

bool us_row_before_call(const struct tracker *tracker, const struct row *at_call, struct row *row)
{
    struct value cfa = plus(value_of(tracker, at_call->cfa.base), at_call->cfa.offset);
    return at_call->cfa.kind == RULE_IS_REGISTER && find_row_at_start(tracker, at_call, cfa, row);
}
