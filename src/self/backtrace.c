/* A walk of this thread's stack: by the shared steps where they serve, or else by a walker. */
#include "self/machine.h"
#include "self/quick_walk.h"
#include "self/self.h"
#include "unwind/evaluate.h"
#include "unwind/roots.h"

enum {
    /* An address further than this above sp is not taken for part of the stack. */
    LARGEST_FRAME = 1 << 20,
    LONGEST_CALL = 8,
    HOME_AREA = 32,
    FILTERED_AT_ONCE = 4,
};

struct walk {
    struct self *self;
    struct position at;
    unspool_end end;
    unspool_frame last;      /* Of those that take_frames() has given. */
    struct window own_stack; /* From the walk's own frame up, if that is on the thread's stack. */
    struct window stack;     /* `own_stack`, or the last page probed on another stack. */
    uint64_t native_salt, registered_salt;
    struct quick_run run; /* Its salt and its method are those of the last step. */
    bool uses_cache;
    struct workspace *workspace; /* NULL until it is needed. */

    const void *context; /* With NULL, `saved` has the first frame. */
    struct saved_registers saved;
    struct live_code live;
    int saved_error;
};

static bool read_memory(void *context, uint64_t address, void *out, size_t size)
{
    struct walk *walk = context;
    if (!window_holds(walk->stack, address, size) &&
        !window_holds(walk->own_stack, address, size)) {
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

/* Gives the cached step for the present frame, or 0, and notes its salt. */
static uint64_t recall(struct walk *walk)
{
    const struct position *at = &walk->at;
    const uint64_t salts[] = {walk->native_salt, walk->registered_salt};
    for (size_t i = 0; i < COUNT_OF(salts); i++) {
        uint64_t bits = recall_step(walk->run.steps, at->pc, salts[i] + at->kind);
        walk->run.salt = salts[i];
        if (bits)
            return bits;
    }
    uint64_t identity =
        us_guess_identity(&walk->self->host, at->pc - at->kind, walk->workspace != NULL);
    walk->run.salt = walk->native_salt + identity;
    return identity ? recall_step(walk->run.steps, at->pc, walk->run.salt + at->kind) : 0;
}

static ALWAYS_INLINE unspool_frame *take_quick_frames(struct walk *walk, unspool_frame *first,
                                                      const unspool_frame *limit)
{
    struct position *at = &walk->at;
    bool lacks_sp =
        NATIVE_ARCH == UNSPOOL_ARCH_AARCH64 && at->method == UNSPOOL_METHOD_FRAME_POINTER;
    if (at->kind != UNSPOOL_ADDRESS_RETURN || lacks_sp || !walk->uses_cache)
        return first;
    if (UNLIKELY(!window_holds(walk->stack, at->sp, 1))) {
        uintptr_t unused;
        if (window_holds(walk->own_stack, at->sp, 1))
            walk->stack = walk->own_stack;
        else if (!read_memory(walk, at->sp, &unused, sizeof unused) ||
                 !window_holds(walk->stack, at->sp, 1))
            return first;
    }
    walk->run.stack_top = walk->stack.high;
    return us_take_quick_frames(&walk->run, at, first, limit);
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
    struct found_region found = us_find_region(walk->self, walk->workspace, address - kind);
    if (!found.region && may_be_code(walk, address, kind))
        found.region = unknown_code(&walk->workspace->room);
    return found;
}

static const struct region *find_region(void *context, uint64_t address, unspool_address_kind kind)
{
    return find(context, address, kind).region;
}

static bool is_known_return(void *context, uint64_t address)
{
    const struct walk *walk = context;
    return walk->uses_cache &&
           (recall_step(walk->run.steps, address, walk->registered_salt + UNSPOOL_ADDRESS_RETURN) ||
            recall_step(walk->run.steps, address, walk->native_salt + UNSPOOL_ADDRESS_RETURN));
}

static NOINLINE bool begin_walker(struct walk *walk)
{
    struct workspace *workspace = walk->workspace = us_claim_workspace(walk->self);
    if (!workspace) {
        walk->end = UNSPOOL_END_UNAVAILABLE;
        return false;
    }
    walk->saved_error = last_error(); /* A JIT's callback may change it. */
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
    unspool_walker *walker = &walk->workspace->walker;
    struct found_region found = find(walk, at->pc, at->kind);
    union step_bits result = {
        .step = us_find_step(&walker->cache, walker->arch, found.region, at->pc, at->kind)};
    if (is_in_root_function(&walk->self->host, at->pc - at->kind))
        result.step = (struct step){.kind = STEP_END, .method = UNSPOOL_END_ROOT};
    /* A runtime that registers code with no rule says that it keeps frame pointers. */
    if (result.step.kind == STEP_GUESS && found.is_registered &&
        at->kind == UNSPOOL_ADDRESS_RETURN && !NATIVE_HAS_LINK_REGISTER)
        result.step = (struct step){sizeof(uintptr_t), 0, 2 * sizeof(uintptr_t), STEP_FROM_FP,
                                    UNSPOOL_METHOD_FRAME_POINTER};
    walk->run.salt =
        found.is_registered ? walk->registered_salt : walk->native_salt + found.identity;
    if (found.can_be_cached && walk->uses_cache)
        remember_step(&walk->self->steps, at->pc, walk->run.salt + at->kind, result.bits);
    return result.step;
}

/* Reports the present frame and steps to its caller. Returns false if it proves to be no frame. */
static bool take_frame(struct walk *walk, uint64_t cached, unspool_frame *frame)
{
    const struct position *at = &walk->at;
    struct step step = (union step_bits){cached}.step;
    if ((!cached || step.kind != STEP_END) && !walk->workspace && !begin_walker(walk))
        return false;
    if (!cached)
        step = find_step(walk);
    if (step.kind == STEP_UNMAPPED && at->kind == UNSPOOL_ADDRESS_RETURN) {
        /* A Windows fiber may begin in any function, with a zero below the home area. */
        bool is_root = at->method == UNSPOOL_METHOD_PDATA && !at->pc &&
                       walk->own_stack.high - at->sp <= HOME_AREA;
        walk->end = is_root ? UNSPOOL_END_ROOT : UNSPOOL_END_BAD_DATA;
        return false;
    }
    *frame = (unspool_frame){at->pc, at->sp, NULL, at->kind, at->method, {0}};
    if (step.kind == STEP_END) {
        walk->end = step.method;
        return true;
    }
    unspool_walker *walker = &walk->workspace->walker;
    walker->at = *at; /* NOLINT(clang-analyzer-core.NullDereference): only an end begins none. */
    walk->end = us_careful_step(walker, step);
    walk->at = walker->at;
    /* There is no copy to run out of: a rule has led to memory that is not there. */
    bool is_unreadable = walk->end == UNSPOOL_END_STACK_COPY ||
                         (walk->end == UNSPOOL_END_OTHER_STACK && step.kind != STEP_SWITCH);
    walk->end = is_unreadable ? UNSPOOL_END_BAD_DATA : walk->end;
    return true;
}

/* ---- Whole walks ---- */

/* Gives the present frame its quick step, if it can have one, and makes the run go on with that. */
static bool quicken(struct walk *walk, struct step step)
{
    if (walk->at.kind != UNSPOOL_ADDRESS_RETURN ||
        !remember_quick_step(&walk->self->steps, walk->at.pc, walk->run.salt, step,
                             NATIVE_HAS_LINK_REGISTER))
        return false;
    walk->run.method = step.method;
    return true;
}

static size_t take_frames(struct walk *walk, unspool_frame *frames, size_t capacity)
{
    unspool_frame *frame = frames, *limit = capacity ? frames + capacity : frames;
    /* A frame whose quick step fails, as at the edge of the stack, takes the slow path. */
    for (const unspool_frame *quickened = limit; !walk->end && frame < limit;) {
        if ((frame = take_quick_frames(walk, frame, limit)) == limit)
            break;
        union step_bits cached = {walk->uses_cache ? recall(walk) : 0};
        if (cached.bits && frame != quickened && quicken(walk, cached.step))
            quickened = frame;
        else
            frame += take_frame(walk, cached.bits, frame);
    }
    if (frame != frames)
        walk->last = frame[-1];
    if (UNLIKELY(walk->end == UNSPOOL_END_BAD_DATA) && walk->workspace &&
        us_starts_fiber(&walk->workspace->walker, &walk->last, &walk->at))
        walk->end = UNSPOOL_END_ROOT;
    return capacity ? (size_t)(frame - frames) : 0;
}

/* Starts `walk` at the context's frame, or else at the caller of whoever saved the registers. */
static ALWAYS_INLINE void begin_walk(struct walk *walk, struct self *self, const void *context)
{
    walk->self = self;
    walk->workspace = NULL;
    walk->end = self ? UNSPOOL_END_NONE : UNSPOOL_END_UNAVAILABLE;
    if (!self)
        return;
    /* Memory below our own frame may be a freed fiber stack that adjoined this one. */
    uintptr_t sp = (uintptr_t)__builtin_frame_address(0);
    struct window own = own_stack(&self->host, sp);
    walk->stack = walk->own_stack = (struct window){own.high ? sp : 0, own.high};
    walk->native_salt = atomic_load(&self->native_salt) + loader_salt();
    walk->registered_salt = atomic_load(&self->registered_salt);
    walk->run = (struct quick_run){&self->steps, walk->native_salt, NATIVE_METHOD,
                                   (uintptr_t)self->address_mask, 0};
    walk->context = context;
    /* A crash handler's walk is the only one, and would spend most of its time on fresh pages. */
    walk->uses_cache = atomic_load_explicit(&self->has_walked, memory_order_relaxed);
    if (UNLIKELY(!walk->uses_cache))
        atomic_store_explicit(&self->has_walked, true, memory_order_relaxed);
    if (context) {
        if (begin_walker(walk))
            walk->at = walk->workspace->walker.at;
        return;
    }
    save_registers(&walk->saved);
#if defined(__arm__) || defined(_WIN32)
    /* On this architecture our own frame has no fixed layout, so it is unwound as usual. */
    const uintptr_t *saved = walk->saved.values;
    walk->at = (struct position){saved[0], saved[1], saved[2], 0, UNSPOOL_ADDRESS_RETURN, 0};
    walk->stack.low = walk->own_stack.low = own.high ? saved[1] : 0;
    take_frames(walk, &(unspool_frame){0}, 1);
    walk->at.method = UNSPOOL_METHOD_REGISTERS;
#else
    walk->at = (struct position){(uintptr_t)__builtin_return_address(0) & self->address_mask,
                                 (uintptr_t)__builtin_dwarf_cfa(),
                                 *(const uintptr_t *)__builtin_frame_address(0),
                                 1,
                                 UNSPOOL_ADDRESS_RETURN,
                                 UNSPOOL_METHOD_REGISTERS};
#endif
}

static void end_walk(const struct walk *walk, unspool_end *end)
{
    if (walk->workspace) {
        set_last_error(walk->saved_error);
        us_release_workspace(walk->workspace);
    }
    if (end)
        *end = walk->end ? walk->end : UNSPOOL_END_DEPTH_LIMIT;
}

KEPT_WHOLE size_t unspool_backtrace(const void *context, unspool_frame *frames, size_t capacity,
                                    unspool_end *end)
{
    struct walk walk;
    begin_walk(&walk, current_self(), context);
    size_t count = take_frames(&walk, frames, capacity);
    end_walk(&walk, end);
    return count;
}

unspool_end us_self_walk(struct self *self, const void *context, frame_fn *visit, void *visitor)
{
    struct walk walk;
    begin_walk(&walk, self, context);
    walk.uses_cache = true; /* A stack that has overflowed has many frames, and few addresses. */
    for (unspool_frame frame; take_frames(&walk, &frame, 1) && visit(visitor, &frame);)
        continue;
    unspool_end end;
    end_walk(&walk, &end);
    return end;
}

KEPT_WHOLE size_t unspool_guest_backtrace(const void *context, const unspool_guest_options *options,
                                          unspool_frame *frames, size_t capacity, unspool_end *end)
{
    struct walk walk;
    begin_walk(&walk, current_self(), context);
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
