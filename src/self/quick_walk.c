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

/* Takes the steps that count from one register. A branch for each would often be mispredicted. */
static UNSANITIZED ALWAYS_INLINE void take_steps(const struct quick_run *run, enum step_kind kind,
                                                 struct state *state, const unspool_frame *limit)
{
    const uintptr_t table = (uintptr_t)run->steps->quick;
    const uint32_t salt = quick_salt(run->salt, run->method, kind);
    const uintptr_t last_slot = run->stack_top - sizeof(uintptr_t);
    const uintptr_t mask = NATIVE_HAS_LINK_REGISTER ? run->address_mask : UINTPTR_MAX;
    const uint64_t labels = UNSPOOL_ADDRESS_RETURN | (uint64_t)run->method << 8;
    do {
        uintptr_t pc = state->pc, place = quick_slot(pc) * sizeof(uint64_t);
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

        unspool_frame *frame = state->frame++;
        frame->address = pc;
        frame->sp = state->sp;
        state->pc = load_word(base + offset) & mask;
        frame->tag = NULL;
        __builtin_memcpy((char *)frame + offsetof(unspool_frame, kind), &labels, sizeof labels);
        state->sp = return_slot +
                    sizeof(uintptr_t) * (NATIVE_HAS_LINK_REGISTER ? (uint8_t)(entry >> 24) : 1);
        bool saves_fp = entry & QUICK_FP_BITS;
        state->fp_return_slot = saves_fp ? return_slot : state->fp_return_slot;
        state->fp_entry = saves_fp ? entry : state->fp_entry;
    } while (state->frame < limit);
}

UNSANITIZED unspool_frame *us_take_quick_frames(const struct quick_run *run, struct position *at,
                                                unspool_frame *first, const unspool_frame *limit)
{
    struct state state = {(uintptr_t)at->pc, (uintptr_t)at->sp, (uintptr_t)&at->fp, 0, first};
    for (const unspool_frame *turn = NULL; state.frame < limit && state.frame != turn;) {
        take_steps(run, STEP_FROM_SP, &state, limit);
        turn = state.frame;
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
