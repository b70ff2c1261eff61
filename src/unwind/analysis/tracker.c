#include "unwind/analysis/tracker.h"

static const struct value unknown = {REGISTER_UNKNOWN, false, 0};

static struct value initial(unsigned number)
{
    return (struct value){(uint8_t)number, false, 0};
}

static bool is_same(struct value a, struct value b)
{
    return a.base == b.base && a.is_loaded == b.is_loaded && a.offset == b.offset;
}

static bool counts_from(struct value value, unsigned base)
{
    return value.base == base && !value.is_loaded;
}

static struct value plus(struct value value, int64_t offset)
{
    if (value.base == REGISTER_UNKNOWN || (value.is_loaded && offset) ||
        __builtin_add_overflow(value.offset, offset, &value.offset))
        return unknown;
    return value;
}

static struct value value_of(const struct tracker *tracker, unsigned number)
{
    if (number < ROW_REGISTERS)
        return tracker->registers[number];
    return number == REGISTER_ZERO ? initial(REGISTER_ZERO) : unknown;
}

static size_t find_slot(const struct tracker *tracker, struct value address)
{
    size_t index = 0;
    while (index < tracker->slot_count && !is_same(tracker->slots[index].address, address))
        index++;
    return index;
}

static bool counts_from_register(struct value value)
{
    return !value.is_loaded && value.base < ROW_REGISTERS;
}

static struct value load(const struct tracker *tracker, struct value address)
{
    size_t index = find_slot(tracker, address);
    if (index < tracker->slot_count)
        return tracker->slots[index].value;
    return counts_from_register(address) ? (struct value){address.base, true, address.offset}
                                         : unknown;
}

static void store(struct tracker *tracker, struct value address, struct value value)
{
    size_t index = find_slot(tracker, address);
    if (index == MOST_TRACKED_SLOTS || !counts_from(address, tracker->arch->sp))
        return;
    tracker->slots[index].address = address;
    tracker->slots[index].value = value;
    tracker->slot_count += index == tracker->slot_count;
}

static void apply_effect(struct tracker *tracker, struct effect effect)
{
    struct value base = value_of(tracker, effect.base), result = plus(base, effect.offset);
    if (effect.kind == EFFECT_STORE) {
        store(tracker, result, value_of(tracker, effect.reg));
        return;
    }
    if (effect.kind == EFFECT_LOAD) {
        result = load(tracker, result);
    } else if (effect.kind != EFFECT_SET) {
        struct value other = value_of(tracker, (unsigned)effect.offset);
        int64_t amount = effect.kind == EFFECT_ADD ? other.offset : -(int64_t)other.offset;
        result = counts_from(other, REGISTER_ZERO) ? plus(base, amount) : unknown;
    }
    if (effect.reg < ROW_REGISTERS)
        tracker->registers[effect.reg] = result;
}

void us_tracker_begin(struct tracker *tracker, const struct arch *arch)
{
    tracker->arch = arch;
    for (unsigned number = 0; number < ROW_REGISTERS; number++)
        tracker->registers[number] = initial(number);
    tracker->slot_count = 0;
    tracker->sp_at_call = unknown;
    tracker->has_just_popped = tracker->has_made_frame = false;
}

void us_tracker_apply(struct tracker *tracker, const struct instruction *instruction)
{
    const struct arch *arch = tracker->arch;
    bool restores = false, moves_sp = false;
    for (size_t i = 0; i < instruction->effect_count; i++) {
        struct effect effect = instruction->effects[i];
        apply_effect(tracker, effect);
        restores |= effect.kind == EFFECT_LOAD &&
                    (arch_preserves(arch, effect.reg) || effect.reg == arch->return_column);
        moves_sp |= effect.kind != EFFECT_STORE && effect.reg == arch->sp;
        tracker->has_made_frame |=
            effect.kind == EFFECT_SET && effect.reg == arch->fp && effect.base == arch->sp;
    }
    /* aarch64 may load its registers first, and then raise sp once. */
    restores |= arch_has_link_register(arch) && tracker->registers[arch->return_column].is_loaded;
    tracker->has_just_popped |= restores && moves_sp;
    if (instruction->flow == FLOW_CALL || instruction->flow == FLOW_BRANCH)
        tracker->has_just_popped = false;

    uint64_t clobbered = instruction->clobbered;
    if (instruction->flow == FLOW_CALL) {
        clobbered |= ~(arch->preserved | UINT64_C(1) << arch->sp);
        struct value sp = tracker->registers[arch->sp];
        if (sp.base != REGISTER_UNKNOWN &&
            (sp.base != tracker->sp_at_call.base || sp.offset > tracker->sp_at_call.offset))
            tracker->sp_at_call = sp;
    }
    for (clobbered &= (UINT64_C(1) << ROW_REGISTERS) - 1; clobbered; clobbered &= clobbered - 1)
        tracker->registers[__builtin_ctzll(clobbered)] = unknown;
}

bool us_tracker_has_saved(const struct tracker *tracker)
{
    for (size_t i = 0; i < tracker->slot_count; i++) {
        struct value value = tracker->slots[i].value;
        if (arch_preserves(tracker->arch, value.base) && is_same(value, initial(value.base)))
            return true;
    }
    return false;
}

unsigned us_tracker_holder_of(const struct tracker *tracker, unsigned number)
{
    unsigned found = REGISTER_UNKNOWN;
    for (unsigned holder = ROW_REGISTERS; holder--;) {
        if (is_same(tracker->registers[holder], initial(number)) &&
            (arch_preserves(tracker->arch, holder) || !arch_preserves(tracker->arch, found)))
            found = holder;
    }
    return found;
}

/* The room that a call takes on the stack. */
static int32_t size_of_call(const struct arch *arch)
{
    return arch_has_link_register(arch) ? 0 : arch->word_size;
}

/* ---- Looking back to the entry ---- */

/* The caller's value is in the first live slot that took it, or else still in some register. */
static struct rule rule_after_entry(const struct tracker *tracker, unsigned number, int32_t cfa)
{
    struct value sp = tracker->registers[tracker->arch->sp];
    for (size_t i = 0; i < tracker->slot_count; i++) {
        struct value slot = plus(tracker->slots[i].address, -cfa);
        bool is_popped =
            counts_from(sp, tracker->arch->sp) && tracker->slots[i].address.offset < sp.offset;
        if (is_same(tracker->slots[i].value, initial(number)) && !is_popped && slot.offset < 0)
            return rule_at_cfa(slot.offset);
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

static bool find_cfa_after_entry(const struct tracker *tracker, int32_t cfa, struct row *row)
{
    const struct arch *arch = tracker->arch;
    /* While gcc realigns sp, and fp is still the caller's, any register may hold the way back. */
    bool has_fp = is_same(tracker->registers[arch->fp], initial(arch->fp));
    /* Under a frame record, hand-written code pushes in loops, and has its callees pop. */
    bool has_record =
        !arch_has_link_register(arch) &&
        is_same(tracker->registers[arch->fp], plus(initial(arch->sp), -arch->word_size)) &&
        is_same(load(tracker, tracker->registers[arch->fp]), initial(arch->fp));
    uint64_t candidates[] = {has_record ? 0 : UINT64_C(1) << arch->sp, UINT64_C(1) << arch->fp,
                             has_fp ? (UINT64_C(1) << ROW_REGISTERS) - 1 : arch->preserved};
    for (size_t i = 0; i < COUNT_OF(candidates); i++) {
        for (uint64_t bits = candidates[i]; bits; bits &= bits - 1) {
            unsigned number = (unsigned)__builtin_ctzll(bits);
            struct value value = plus(tracker->registers[number], -cfa);
            if (counts_from(value, arch->sp) && value.offset != INT32_MIN) {
                if (number == arch->sp && -value.offset < size_of_call(arch))
                    return false;
                row->cfa = rule_is_register(number, -value.offset);
                return true;
            }
        }
    }
    return false;
}

bool us_row_after_entry(const struct tracker *tracker, int32_t pushed, struct row *row)
{
    const struct arch *arch = tracker->arch;
    if (was_cleared(tracker, arch->fp) || was_cleared(tracker, arch->return_column)) {
        row->end_of_walk = UNSPOOL_END_ROOT;
        return true;
    }
    int32_t cfa = pushed + size_of_call(arch);
    struct rule link = arch_has_link_register(arch)
                           ? rule_after_entry(tracker, arch->return_column, cfa)
                           : rule_at_cfa(-arch->word_size);
    if (link.kind == RULE_UNDEFINED || !find_cfa_after_entry(tracker, cfa, row))
        return false;
    for (unsigned number = 0; number < ROW_REGISTERS; number++) {
        if (arch_preserves(arch, number))
            row->registers[number] = rule_after_entry(tracker, number, cfa);
    }
    row->registers[arch->return_column] = link;
    return true;
}

/* ---- Looking ahead to a return ---- */

struct rule us_rule_of_value(struct value value, unsigned number, struct value cfa)
{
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

bool us_tracker_is_as_at_call(const struct tracker *tracker)
{
    return is_same(tracker->sp_at_call, tracker->registers[tracker->arch->sp]);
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
        return load(tracker, plus(cfa, rule.offset));
    return rule.kind == RULE_UNCHANGED ? tracker->registers[number] : unknown;
}

static bool find_row_at_start(const struct tracker *tracker, const struct row *at_end,
                              struct value cfa, struct row *row)
{
    const struct arch *arch = tracker->arch;
    struct value target = callers_value(tracker, at_end, arch->return_column, cfa);
    struct rule link = rule_before_return(arch, target, arch->return_column, cfa);
    int32_t least = rule_is_in_memory(link) && cfa.base == arch->sp ? size_of_call(arch) : 0;
    if (!counts_from_register(cfa) || cfa.offset < least || link.kind == RULE_UNDEFINED)
        return false;
    row->cfa = rule_is_register(cfa.base, cfa.offset);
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
    return find_row_at_start(tracker, NULL, plus(sp, size_of_call(tracker->arch)), row);
}

bool us_row_before_call(const struct tracker *tracker, const struct row *at_call, struct row *row)
{
    struct value cfa = plus(value_of(tracker, at_call->cfa.base), at_call->cfa.offset);
    return at_call->cfa.kind == RULE_IS_REGISTER && find_row_at_start(tracker, at_call, cfa, row);
}
