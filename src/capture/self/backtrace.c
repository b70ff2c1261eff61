/* A walk of this thread's stack: by the shared steps where they serve, or else by a walker. */
#include <errno.h>

#include "capture/self/machine.h"
#include "capture/self/memory.h"
#include "capture/self/self.h"
#include "unwind/evaluate.h"

enum {
    LARGEST_FRAME = 1 << 20, /* A read further above sp is not taken for one of the stack. */
    LONGEST_CALL = 8,
    FILTERED_AT_ONCE = 4,
};

struct walk {
    struct self *self;
    struct position at;
    unspool_end end;
    struct window stack;
    uint64_t identity;           /* Of the code of the last cached step. */
    struct workspace *workspace; /* NULL until it is needed. */

    const void *context; /* With NULL, `saved` has the first frame. */
    struct saved_registers saved;
    struct live_code live;
    int saved_errno;
};

static bool read_memory(void *context, uint64_t address, void *out, size_t size)
{
    struct walk *walk = context;
    if (!window_holds(walk->stack, address, size) &&
        !window_holds(known_thread_stack(), address, size)) {
        if (!us_is_readable(address, size))
            return false;
        uintptr_t low = (uintptr_t)address / PROBED_PAGE * PROBED_PAGE;
        if (address - walk->at.sp < LARGEST_FRAME)
            walk->stack =
                (struct window){low, (((uintptr_t)address + size - 1) | (PROBED_PAGE - 1)) + 1};
    }
    us_copy_readable(address, out, size);
    return true;
}

/* ---- By the shared steps ---- */

static UNSANITIZED ALWAYS_INLINE uintptr_t load_word(uintptr_t address)
{
    uintptr_t word;
    __builtin_memcpy(&word, pointer_to(address), sizeof word);
    return word;
}

/*
 * Takes callers for as long as their steps are cached and simple. Its speed is that of one chain of
 * loads, from a return address to its step to the next return address; all else runs beside that.
 */
static UNSANITIZED unspool_frame *take_cached_frames(struct walk *walk, unspool_frame *first,
                                                     const unspool_frame *limit)
{
    struct position *at = &walk->at;
    const struct shared_steps *steps = &walk->self->steps;
    const uint64_t identity = walk->identity;
    const uintptr_t low = walk->stack.low, size = walk->stack.high - low - sizeof(uintptr_t);
    const uintptr_t mask = NATIVE_ARCH == UNSPOOL_ARCH_AARCH64 || NATIVE_ARCH == UNSPOOL_ARCH_ARM
                               ? (uintptr_t)walk->self->address_mask
                               : UINTPTR_MAX;
    uintptr_t pc = (uintptr_t)at->pc, sp = (uintptr_t)at->sp, fp = (uintptr_t)at->fp;
    uint8_t method = at->method;
    unspool_frame *frame = first;
    for (; frame < limit; frame++) {
        uint64_t salt = salt_of(steps, pc, UNSPOOL_ADDRESS_RETURN, identity);
        struct step step =
            (union step_bits){recall_step(steps, pc, UNSPOOL_ADDRESS_RETURN, salt)}.step;
        uintptr_t base = step.kind == STEP_FROM_SP ? sp : fp;
        uintptr_t return_slot = base + (uintptr_t)step.return_offset;
        uintptr_t fp_slot = base + (uintptr_t)step.fp_offset;
        uintptr_t cfa = base + step.cfa_offset;
        if (UNLIKELY(step.kind > STEP_FROM_FP || cfa <= sp || return_slot - low > size ||
                     fp_slot - low > size))
            break;
        *frame = (unspool_frame){pc, sp, NULL, UNSPOOL_ADDRESS_RETURN, method, {0}};
        pc = load_word(return_slot) & mask;
        uintptr_t saved_fp = load_word(fp_slot);
        fp = fp_slot == return_slot ? fp : saved_fp;
        sp = cfa;
        method = step.method;
    }
    bool is_fp_loaded = fp != (uintptr_t)at->fp;
    *at = (struct position){
        pc, sp, is_fp_loaded ? fp : at->fp, at->depth + (size_t)(frame - first), at->kind, method};
    return frame;
}

static uint64_t recall_as(const struct walk *walk, uint64_t address, unspool_address_kind kind,
                          uint64_t identity)
{
    const struct shared_steps *steps = &walk->self->steps;
    return recall_step(steps, address, kind, salt_of(steps, address, kind, identity));
}

/* Gives the cached step for the present frame, or 0, and notes whose code it is. */
static uint64_t recall(struct walk *walk)
{
    const struct position *at = &walk->at;
    uint64_t bits = recall_as(walk, at->pc, at->kind, walk->identity);
    if (!bits && walk->identity) {
        walk->identity = 0;
        bits = recall_as(walk, at->pc, at->kind, 0);
    }
    if (!bits) {
        walk->identity = us_guess_identity(walk->self, at->pc - at->kind, walk->workspace != NULL);
        bits = walk->identity ? recall_as(walk, at->pc, at->kind, walk->identity) : 0;
    }
    return bits;
}

/* ---- By a walker ---- */

/* Nothing says which unknown memory is executable, so a return address must look like one. */
static NOINLINE bool may_be_code(struct walk *walk, uint64_t address, unspool_address_kind kind)
{
    if (kind == UNSPOOL_ADDRESS_PC)
        return us_is_readable(address, 1) &&
               !(walk->context &&
                 address == walk->workspace->registers.value[us_arch(NATIVE_ARCH)->pc] &&
                 us_is_fetch_fault(walk->context));
    const struct arch *arch = us_arch(NATIVE_ARCH);
    uint8_t code[2 * LONGEST_CALL];
    size_t size = MIN(LONGEST_CALL, (size_t)((address - 1) % PROBED_PAGE) + 1);
    size = us_is_readable(address - LONGEST_CALL, 1) ? LONGEST_CALL : size;
    if (us_probe_and_copy(address - size, code, size) &&
        arch->ends_with_call((struct bytes){code, size}))
        return true;
    size = MIN(sizeof code, PROBED_PAGE - (size_t)(address % PROBED_PAGE));
    return us_probe_and_copy(address, code, size) &&
           arch->read_signal_trampoline((struct bytes){code, size}, 0,
                                        &walk->workspace->walker.cache.room.row);
}

static struct found_region find(struct walk *walk, uint64_t address, unspool_address_kind kind)
{
    static const struct region unknown_code;
    struct found_region found = us_find_region(walk->self, walk->workspace, address - kind);
    if (!found.region && may_be_code(walk, address, kind))
        found.region = &unknown_code;
    return found;
}

static const struct region *find_region(void *context, uint64_t address, unspool_address_kind kind)
{
    return find(context, address, kind).region;
}

static bool is_known_return(void *context, uint64_t address)
{
    return recall_as(context, address, UNSPOOL_ADDRESS_RETURN, 0) != 0;
}

static NOINLINE bool begin_walker(struct walk *walk)
{
    struct workspace *workspace = walk->workspace = us_claim_workspace(walk->self);
    if (!workspace) {
        walk->end = UNSPOOL_END_UNAVAILABLE;
        return false;
    }
    walk->saved_errno = errno; /* A JIT's callback may change it. */
    if (walk->context)
        us_take_context(walk->context, &workspace->registers);
    else
        us_take_saved_registers(&walk->saved, &workspace->registers);
    unspool_walker *walker = &workspace->walker;
    walk->live = (struct live_code){find_region, is_known_return, walk};
    walker->live = &walk->live;
    walker->cache.rows = workspace->rows;
    walker->cache.row_mask = WORKSPACE_ROWS - 1;
    unspool_walk_begin(walker, &(unspool_snapshot){
                                   .size = sizeof(unspool_snapshot),
                                   .arch = NATIVE_ARCH,
                                   .registers = &workspace->registers,
                                   .read = read_memory,
                                   .read_context = walk,
                                   .address_mask = walk->self->address_mask,
                               });
    walker->checkpoint.kind = walk->context ? UNSPOOL_ADDRESS_PC : UNSPOOL_ADDRESS_RETURN;
    return true;
}

static struct step find_step(struct walk *walk)
{
    const struct position *at = &walk->at;
    struct shared_steps *steps = &walk->self->steps;
    unspool_walker *walker = &walk->workspace->walker;
    uint64_t salt = salt_of(steps, at->pc, at->kind, 0);
    struct found_region found = find(walk, at->pc, at->kind);
    struct step step = us_find_step(&walker->cache, walker->arch, found.region, at->pc, at->kind);
    if (found.can_be_cached)
        remember_step(steps, at->pc, at->kind, salt + found.identity, step);
    walk->identity = found.identity;
    return step;
}

/* Reports the present frame and leaves it. Returns false if it proves to be no frame. */
static bool take_frame(struct walk *walk, uint64_t cached, unspool_frame *frame)
{
    const struct position *at = &walk->at;
    struct step step = (union step_bits){cached}.step;
    if (step.kind != STEP_END && !walk->workspace && !begin_walker(walk))
        return false;
    if (!cached)
        step = find_step(walk);
    if (step.kind == STEP_UNMAPPED && at->kind == UNSPOOL_ADDRESS_RETURN) {
        walk->end = UNSPOOL_END_BAD_DATA;
        return false;
    }
    *frame = (unspool_frame){at->pc, at->sp, NULL, at->kind, at->method, {0}};
    if (step.kind == STEP_END) {
        walk->end = step.method;
        return true;
    }
    unspool_walker *walker = &walk->workspace->walker;
    walker->at = *at;
    walk->end = us_careful_step(walker, step);
    walk->at = walker->at;
    /* There is no copy to run out of: a rule has led to memory that is not there. */
    bool is_unreadable = walk->end == UNSPOOL_END_STACK_COPY ||
                         (walk->end == UNSPOOL_END_OTHER_STACK && step.kind != STEP_SWITCH);
    walk->end = is_unreadable ? UNSPOOL_END_BAD_DATA : walk->end;
    return true;
}

/* ---- Whole walks ---- */

static bool can_take_cached_frames(struct walk *walk)
{
    const struct position *at = &walk->at;
    if (at->kind != UNSPOOL_ADDRESS_RETURN ||
        (NATIVE_ARCH == UNSPOOL_ARCH_AARCH64 && at->method == UNSPOOL_METHOD_FRAME_POINTER))
        return false;
    if (UNLIKELY(!window_holds(walk->stack, at->sp, 1))) {
        struct window own = us_thread_stack_from(at->sp, walk->self->main_stack_top);
        walk->stack = own.high ? own : walk->stack;
    }
    return walk->stack.high != 0;
}

static size_t take_frames(struct walk *walk, unspool_frame *frames, size_t capacity)
{
    unspool_frame *frame = frames, *limit = frames + capacity;
    while (!walk->end && frame < limit) {
        bool is_fast = can_take_cached_frames(walk);
        if (is_fast && (frame = take_cached_frames(walk, frame, limit)) == limit)
            break;
        uint64_t identity = walk->identity, cached = recall(walk);
        if (is_fast && cached && walk->identity != identity) {
            unspool_frame *stopped = frame;
            if ((frame = take_cached_frames(walk, frame, limit)) != stopped)
                continue;
        }
        frame += take_frame(walk, cached, frame);
    }
    return (size_t)(frame - frames);
}

/* Leaves `walk` at the frame of its context, or else at the caller of who saved the registers. */
static ALWAYS_INLINE void begin_walk(struct walk *walk, const void *context)
{
    walk->self = current_self();
    walk->end = walk->self ? UNSPOOL_END_NONE : UNSPOOL_END_UNAVAILABLE;
    walk->stack = known_thread_stack();
    walk->identity = 0;
    walk->workspace = NULL;
    walk->context = context;
    if (!context) {
        save_registers(&walk->saved);
        const uintptr_t *saved = walk->saved.values;
        walk->at = (struct position){
            saved[0], saved[1], saved[2], 0, UNSPOOL_ADDRESS_RETURN, UNSPOOL_METHOD_REGISTERS};
        unspool_frame own;
        take_frames(walk, &own, 1);
    } else if (!walk->end && begin_walker(walk)) {
        walk->at = walk->workspace->walker.at;
    }
}

static void end_walk(const struct walk *walk, unspool_end *end)
{
    if (walk->workspace) {
        errno = walk->saved_errno;
        us_release_workspace(walk->workspace);
    }
    if (end)
        *end = walk->end ? walk->end : UNSPOOL_END_DEPTH_LIMIT;
}

KEPT_WHOLE size_t unspool_backtrace(const void *context, unspool_frame *frames, size_t capacity,
                                    unspool_end *end)
{
    struct walk walk;
    begin_walk(&walk, context);
    size_t count = take_frames(&walk, frames, capacity);
    end_walk(&walk, end);
    return count;
}

KEPT_WHOLE size_t unspool_guest_backtrace(const void *context, const unspool_guest_options *options,
                                          unspool_frame *frames, size_t capacity, unspool_end *end)
{
    struct walk walk;
    begin_walk(&walk, context);
    struct owner_filter filter = {
        .marks = walk.self ? &walk.self->marks : NULL,
        .read = read_memory,
        .read_context = &walk,
        .frames = frames,
        .capacity = capacity,
    };
    unspool_end stop = us_read_options(&filter.options, sizeof filter.options, options, NULL)
                           ? UNSPOOL_END_NONE
                           : UNSPOOL_END_UNAVAILABLE;
    while (!stop && !walk.end) {
        unspool_frame next[FILTERED_AT_ONCE];
        size_t count = take_frames(&walk, next, COUNT_OF(next));
        for (size_t i = 0; !stop && i < count; i++)
            stop = us_filter_frame(&filter, &next[i]);
    }
    walk.end = stop ? stop : walk.end;
    size_t count = us_filter_finish(&filter, &walk.end);
    end_walk(&walk, end);
    return count;
}
