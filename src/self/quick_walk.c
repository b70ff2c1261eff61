#include "self/quick_walk.h"

#include "self/machine.h"

struct state {
    uintptr_t pc, sp;
    /* fp is loaded only when it is needed, by the last step that saved it. */
    uintptr_t fp_return_slot;
    uint64_t fp_entry;
    unspool_frame *frame;
};

static UNSANITIZED ALWAYS_INLINE uintptr_t load_word(uintptr_t address)
{
    uintptr_t word;
    __builtin_memcpy(&word, pointer_to(address), sizeof word);
    return word;
}

static UNSANITIZED ALWAYS_INLINE uintptr_t fp_of(const struct state *state)
{
    return load_word(state->fp_return_slot - (uint8_t)(state->fp_entry >> 16));
}

/* Keeps the compiler from loading a value again, or sharing a sum that a load does for free. */
static ALWAYS_INLINE uintptr_t opaque(uintptr_t value)
{
    __asm__("" : "+r"(value));
    return value;
}

/* As a relaxed atomic load, whose address gcc would work out in an instruction of its own. */
static UNSANITIZED ALWAYS_INLINE uint64_t load_entry(uintptr_t address)
{
    return sizeof(uintptr_t) == sizeof(uint64_t) ? opaque(load_word(address))
                                                 : load_relaxed(pointer_to(address));
}

/* Reports the present frame, and moves to the caller whose address is at `base + offset`. */
static UNSANITIZED ALWAYS_INLINE void leave_frame(const struct quick_run *run, struct state *state,
                                                  uintptr_t base, uintptr_t offset, uint64_t entry)
{
    const uintptr_t mask = NATIVE_HAS_LINK_REGISTER ? run->address_mask : UINTPTR_MAX;
    const uint64_t labels = UNSPOOL_ADDRESS_RETURN | (uint64_t)run->method << 8;
    const uintptr_t return_slot = opaque(base) + offset;
    unspool_frame *frame = state->frame++;
    frame->address = state->pc;
    frame->sp = state->sp;
    state->pc = load_word(base + offset) & mask;
    frame->tag = NULL;
    __builtin_memcpy((char *)frame + offsetof(unspool_frame, kind), &labels, sizeof labels);
    state->sp =
        return_slot + sizeof(uintptr_t) * (NATIVE_HAS_LINK_REGISTER ? (uint8_t)(entry >> 24) : 1);
    bool saves_fp = entry & QUICK_FP_BITS;
    state->fp_return_slot = saves_fp ? return_slot : state->fp_return_slot;
    state->fp_entry = saves_fp ? entry : state->fp_entry;
}

/* Whether a step from fp finds the caller's fp there, and the return address just above. */
static bool is_frame_record(uint64_t entry)
{
    return (uint16_t)entry == sizeof(uintptr_t) && (uint8_t)(entry >> 16) == sizeof(uintptr_t);
}

/*
 * Follows a chain of frame pointers for as long as the steps agree. They decide only a branch,
 * which the processor predicts, so it loads the steps of many frames at once.
 */
static UNSANITIZED ALWAYS_INLINE void
take_frame_records(const struct quick_run *run, struct state *state, const unspool_frame *limit)
{
    const _Atomic uint64_t *table = run->steps->quick;
    const uint32_t salt = quick_salt(run->salt, run->method, STEP_FROM_FP);
    const uintptr_t last_record = run->stack_top - 2 * sizeof(uintptr_t);
    for (uintptr_t fp = fp_of(state); state->frame < limit && fp >= state->sp && fp <= last_record;
         fp = load_word(fp)) {
        size_t slot = quick_slot(state->pc);
        slot ^= salt_of_quick_step(load_relaxed(&table[slot]), state->pc) != salt;
        uint64_t entry = load_relaxed(&table[slot]);
        if (salt_of_quick_step(entry, state->pc) != salt || !is_frame_record(entry))
            return;
        leave_frame(run, state, fp, sizeof(uintptr_t), entry);
    }
}

/* Takes the steps that count from one register. A branch for each would often be mispredicted. */
static UNSANITIZED ALWAYS_INLINE void take_steps(const struct quick_run *run, enum step_kind kind,
                                                 struct state *state, const unspool_frame *limit)
{
    const uintptr_t table = (uintptr_t)run->steps->quick;
    const uint32_t salt = quick_salt(run->salt, run->method, kind);
    const uintptr_t last_slot = run->stack_top - sizeof(uintptr_t);
    do {
        uintptr_t pc = state->pc, place = opaque(quick_slot(pc) * sizeof(uint64_t));
        /* A load of its own gives the offset a cycle sooner. The whole entry then confirms it. */
        uint16_t early;
        __builtin_memcpy(&early, pointer_to(opaque(table) + place), sizeof early);
        uintptr_t offset = opaque(early);
        uint64_t entry = load_entry(table + place);
        if (UNLIKELY(salt_of_quick_step(entry, pc) != salt ||
                     (uint16_t)opaque(offset ^ (uintptr_t)entry))) {
            entry = load_entry(table + opaque(place ^ sizeof(uint64_t)));
            offset = (uint16_t)entry;
            if (salt_of_quick_step(entry, pc) != salt)
                return;
        }
        uintptr_t base = kind == STEP_FROM_SP ? state->sp : fp_of(state);
        uintptr_t return_slot = opaque(base) + offset;
        if (UNLIKELY(return_slot > last_slot ||
                     (kind == STEP_FROM_FP && (base < state->sp || base > last_slot))))
            return;

        leave_frame(run, state, base, offset, entry);
    } while (state->frame < limit);
}

UNSANITIZED unspool_frame *us_take_quick_frames(const struct quick_run *given, struct position *at,
                                                unspool_frame *first, const unspool_frame *limit)
{
    const struct quick_run copy = *given, *run = &copy; /* No store of a frame can change it. */
    struct state state = {(uintptr_t)at->pc, (uintptr_t)at->sp, (uintptr_t)&at->fp, 0, first};
    for (const unspool_frame *turn = NULL; state.frame < limit && state.frame != turn;) {
        take_steps(run, STEP_FROM_SP, &state, limit);
        turn = state.frame;
        take_frame_records(run, &state, limit);
        if (state.frame < limit)
            take_steps(run, STEP_FROM_FP, &state, limit);
    }
    if (state.frame == first)
        return first;
    first->method = at->method;
    *at = (struct position){state.pc,
                            state.sp,
                            state.fp_entry ? fp_of(&state) : at->fp,
                            at->depth + (size_t)(state.frame - first),
                            UNSPOOL_ADDRESS_RETURN,
                            run->method};
    return state.frame;
}
