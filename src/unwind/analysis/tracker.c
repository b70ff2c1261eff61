#include "unwind/analysis/values.h"

static size_t find_slot(const struct tracker *tracker, struct value address)
{
    size_t index = 0;
    while (index < tracker->slot_count && !is_same(tracker->slots[index].address, address))
        index++;
    return index;
}

struct value us_tracker_load(const struct tracker *tracker, struct value address)
{
    size_t index = find_slot(tracker, address);
    if (index < tracker->slot_count)
        return tracker->slots[index].value;
    bool is_from_start = counts_from_register(address) || counts_from(address, BASE_SAVED_SP);
    return is_from_start ? (struct value){address.base, true, address.offset} : unknown;
}

static void store(struct tracker *tracker, struct value address, struct value value)
{
    size_t index = find_slot(tracker, address);
    const struct arch *arch = tracker->arch;
    /* Code that pops its arguments may set sp from any register, and push its return address. */
    struct value sp = tracker->registers[arch->sp];
    bool is_in_frame =
        counts_from(address, arch->sp) || counts_from(address, BASE_REALIGNED) ||
        (counts_from_register(sp) && counts_from(address, sp.base)) ||
        (counts_from(address, arch->fp) && !tracker->has_called && counts_from_register(value));
    if (index == MOST_TRACKED_SLOTS || (!is_in_frame && index == tracker->slot_count))
        return;
    tracker->slots[index].address = address;
    tracker->slots[index].value = value;
    tracker->slot_count += index == tracker->slot_count;
}

/* Code that realigns its stack may keep the old sp in the new frame, and load it to leave. */
static bool is_saved_sp(const struct tracker *tracker, struct value value)
{
    const struct arch *arch = tracker->arch;
    if (!value.is_loaded || (value.base != arch->sp && value.base != arch->fp) ||
        tracker->saved_sp.is_loaded)
        return false;
    /* The slot may be one that the path has only now filled, by way of sp. */
    for (size_t i = 0; value.base == arch->fp && i < tracker->slot_count; i++) {
        struct value address = tracker->slots[i].address, held = tracker->slots[i].value;
        if (address.base == arch->sp && address.offset < 0 && is_same(held, initial(held.base)) &&
            held.base < ROW_REGISTERS && !arch_preserves(arch, held.base))
            return false;
    }
    return true;
}

static void apply_effect(struct tracker *tracker, struct effect effect)
{
    struct value base = value_of(tracker, effect.base), result = plus(base, effect.offset);
    if (effect.kind == EFFECT_STORE) {
        store(tracker, result, value_of(tracker, effect.reg));
        return;
    }
    if (effect.kind == EFFECT_LOAD) {
        result = us_tracker_load(tracker, result);
    } else if (effect.kind != EFFECT_SET) {
        struct value other = value_of(tracker, (unsigned)effect.offset);
        int64_t amount = effect.kind == EFFECT_ADD ? other.offset : -(int64_t)other.offset;
        result = counts_from(other, REGISTER_ZERO) ? plus(base, amount) : unknown;
    }
    struct value source = effect.kind == EFFECT_SET ? base : result;
    if (effect.reg == tracker->arch->sp && is_saved_sp(tracker, source)) {
        tracker->saved_sp = source;
        result =
            (struct value){BASE_SAVED_SP, false, effect.kind == EFFECT_SET ? effect.offset : 0};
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
    tracker->sp_at_call = tracker->saved_sp = unknown;
    tracker->has_just_popped = tracker->has_made_frame = false;
    tracker->has_realigned = tracker->has_called = false;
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
        tracker->has_called = true;
        if (sp.base < ROW_REGISTERS &&
            (sp.base != tracker->sp_at_call.base || sp.offset > tracker->sp_at_call.offset))
            tracker->sp_at_call = sp;
    }
    for (clobbered &= (UINT64_C(1) << ROW_REGISTERS) - 1; clobbered; clobbered &= clobbered - 1)
        tracker->registers[__builtin_ctzll(clobbered)] = unknown;
    if (tracker->registers[arch->sp].base == REGISTER_UNKNOWN && !tracker->has_realigned) {
        tracker->registers[arch->sp] = initial(BASE_REALIGNED);
        tracker->has_realigned = true;
    }
}

bool us_tracker_has_saved(const struct tracker *tracker)
{
    for (size_t i = 0; i < tracker->slot_count; i++) {
        struct value value = tracker->slots[i].value;
        if (tracker->slots[i].address.base == tracker->arch->sp &&
            arch_preserves(tracker->arch, value.base) && is_same(value, initial(value.base)))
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

bool us_tracker_is_as_at_call(const struct tracker *tracker)
{
    return tracker->sp_at_call.base != REGISTER_UNKNOWN &&
           is_same(tracker->sp_at_call, tracker->registers[tracker->arch->sp]);
}
