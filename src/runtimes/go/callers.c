/*
 * The Go callers of a sample in C, where only the thread's own stack was copied. The goroutine's
 * stack can be read only later. It is taken if the thread is then in the same C code, called from
 * the same depth of Go's stack. That may be another call from other callers, so it is labelled.
 */
#include <stdlib.h>

#include "runtimes/go/go.h"
#include "unwind/go_runtime.h"

enum {
    WORD = 8,
    LARGEST_STACK = 256 << 10,
    LARGEST_SWITCH_FRAME = 64,   /* Between the depth that asmcgocall notes and its caller's sp. */
    FARTHEST_RETURN_SLOT = 4096, /* Below its frame's sp. */
    MOST_CALLERS = 1024,
    MOST_CALLS = 1 << 14,
    NANOSECONDS_BETWEEN_READS = 1000000,
};

/* What the sample shows of a call into C. Addresses are on the thread's stack. */
struct c_call {
    uint64_t goroutine_slot, depth_slot, depth;
    uint64_t return_slot, return_address; /* Into the outermost C function; 0 if that is a leaf. */
};

/* The return addresses that were last seen below such a call, innermost first. */
struct go_callers {
    uint64_t read_at;
    VEC(uint64_t) addresses;
};

/* ---- The sample ---- */

static bool is_in(const struct go_state *go, uint64_t return_address, const char *name)
{
    struct go_function function;
    return us_go_function_at(&go->table, return_address - 1 - go->image.load_bias, &function) &&
           strcmp(function.name, name) == 0;
}

static uint64_t sampled_word(const struct go_state *go, uint64_t address)
{
    struct runtime_memory exact = {go->memory->read_exact, NULL, go->memory->context};
    return runtime_word(&exact, address);
}

static uint64_t present_word(const struct go_state *go, uint64_t address)
{
    struct runtime_memory later = {NULL, go->memory->read_later, go->memory->context};
    return runtime_word(&later, address);
}

/* `frames` ends with that of asmcgocall. */
static bool describe_call(const struct go_state *go, const unspool_frame *frames, size_t count,
                          struct c_call *call)
{
    static const struct {
        uint8_t goroutine, depth;
    } layouts[] = GO_SWITCH_SLOTS;
    uint64_t sp = frames[--count].sp;
    *call = (struct c_call){0};
    for (size_t i = 0; i < COUNT_OF(layouts) && !call->depth; i++) {
        uint64_t depth = sampled_word(go, sp + layouts[i].depth);
        if (depth % WORD == 0 && depth <= LARGEST_STACK &&
            sampled_word(go, sp + layouts[i].goroutine) > UINT32_MAX)
            *call =
                (struct c_call){sp + layouts[i].goroutine, sp + layouts[i].depth, .depth = depth};
    }
    count -= count && is_in(go, frames[count - 1].address, "runtime.asmcgocall_landingpad");
    if (count < 2)
        return call->depth != 0;
    const unspool_frame *outermost = &frames[count - 1];
    call->return_address = outermost->address;
    uint64_t reach = MIN(outermost->sp - outermost[-1].sp, FARTHEST_RETURN_SLOT);
    for (uint64_t below = WORD; below <= reach && !call->return_slot; below += WORD) {
        if (sampled_word(go, outermost->sp - below) == outermost->address)
            call->return_slot = outermost->sp - below;
    }
    return call->depth != 0;
}

/* ---- The present ---- */

/* Steps as Go's own tracebacks do. Returns false unless that leads to the goroutine's root. */
static bool walk(struct go_state *go, uint64_t pc, struct bytes stack)
{
    bool has_link_register = go->binary->arch == UNSPOOL_ARCH_AARCH64;
    go->walked.count = 0;
    for (uint64_t sp = 0; go->walked.count < MOST_CALLERS;) {
        uint64_t link_address = pc - go->image.load_bias;
        struct go_function function;
        struct go_value frame;
        if (!us_go_function_at(&go->table, link_address, &function) ||
            !us_go_value_at(&go->table, &function, function.sp_values, link_address, &frame) ||
            frame.value < 0 || strcmp(function.name, "runtime.sigpanic") == 0)
            return false;
        /* A callback's way back is marked by a function that was never called. */
        if (strcmp(function.name, "runtime.systemstack_switch") != 0 &&
            !vec_push(&go->walked, pc)) {
            go->is_out_of_memory = true;
            return false;
        }
        if (function.is_outermost)
            return stack.size - sp <= LARGEST_SWITCH_FRAME;
        struct cursor slot = cursor_at(stack, sp + (has_link_register ? 0 : (uint64_t)frame.value));
        pc = cursor_u64(&slot);
        sp += (uint64_t)frame.value + (has_link_register ? 0 : WORD);
        if (slot.failed || (has_link_register && !frame.value))
            return false;
    }
    return false;
}

/* The goroutine for which the thread is now making such a call, or 0. */
static uint64_t present_goroutine(const struct go_state *go, const struct c_call *call)
{
    bool is_alike =
        present_word(go, call->depth_slot) == call->depth &&
        (!call->return_slot || present_word(go, call->return_slot) == call->return_address);
    return is_alike ? present_word(go, call->goroutine_slot) : 0;
}

/* Fills `go->walked`. */
static bool read_callers(struct go_state *go, const struct c_call *call)
{
    const struct go_layout *layout = &go->layout;
    uint64_t g = present_goroutine(go, call), sp = go_field_at(go, g, layout->g.syscall_sp);
    if (!sp)
        return false;
    uint64_t pc = go_field_at(go, g, layout->g.syscall_pc);
    uint64_t size = go_field_at(go, g, layout->g.stack_top) - sp;
    if (size > call->depth || call->depth - size > LARGEST_SWITCH_FRAME ||
        !is_in(go, pc, "runtime.cgocall"))
        return false;
    go->stack_copy.count = 0;
    if (!vec_reserve(&go->stack_copy, (size_t)size)) {
        go->is_out_of_memory = true;
        return false;
    }
    struct bytes stack = {go->stack_copy.items, (size_t)size};
    return go->memory->read_later(go->memory->context, sp, go->stack_copy.items, stack.size) &&
           go_field_at(go, g, layout->g.syscall_sp) == sp && present_goroutine(go, call) == g &&
           walk(go, pc, stack);
}

/* If the thread is elsewhere by now, what was last seen of such a call stands in. May give NULL. */
static const struct go_callers *callers_of(struct go_state *go, const struct c_call *call,
                                           uint64_t now)
{
    uint64_t key = hash_mix(call->return_address) + call->depth;
    struct go_callers *callers = us_map_get(&go->callers, key);
    if ((callers && now - callers->read_at < NANOSECONDS_BETWEEN_READS) ||
        (!callers && go->callers.count == MOST_CALLS) || !read_callers(go, call))
        return callers;
    if (!callers) {
        callers = calloc(1, sizeof *callers);
        if (!callers || !us_map_put(&go->callers, key, callers)) {
            free(callers);
            go->is_out_of_memory = true;
            return NULL;
        }
    }
    go->callers_size -= vec_size(&callers->addresses);
    callers->read_at = now;
    callers->addresses.count = 0;
    for (size_t i = 0; i < go->walked.count; i++)
        go->is_out_of_memory |= !vec_push(&callers->addresses, go->walked.items[i]);
    go->callers_size += vec_size(&callers->addresses);
    return callers;
}

void us_go_forget_callers(struct go_state *go)
{
    for (size_t i = 0; i < go->callers.capacity; i++) {
        struct go_callers *callers = go->callers.slots[i].value;
        if (callers)
            free(callers->addresses.items);
        free(callers);
    }
    us_map_free(&go->callers);
    free(go->walked.items);
    free(go->stack_copy.items);
}

/* ---- Joining the two ---- */

static void add_callers(struct go_state *go, struct runtime_stack *stack,
                        const struct go_callers *callers, bool has_inner_callers)
{
    const uint64_t *address = callers->addresses.items, *end = address + callers->addresses.count;
    while (has_inner_callers && address < end)
        has_inner_callers = !is_in(go, *address++, "runtime.cgocallback");
    /* A thread that C started has only a root of no meaning below its callback. */
    if (end - address < 2 || is_in(go, end[-2], "runtime.cgocallback"))
        return;
    for (; address < end; address++)
        us_go_add_stale_frames(go, stack, *address);
    stack->end = UNSPOOL_END_ROOT;
}

void us_go_find_callers(struct go_state *go, struct runtime_stack *stack)
{
    /* The kernel's frame-pointer chain may have led on as far as a callback. Its frames lack sp. */
    size_t walked = stack->native_count;
    bool has_callback = false;
    for (; walked && !stack->native[walked - 1].sp; walked--)
        has_callback |= is_in(go, stack->native[walked - 1].address, "runtime.cgocallback");
    struct c_call call;
    if (!walked || (walked < stack->native_count && !has_callback) ||
        stack->native[walked - 1].kind != UNSPOOL_ADDRESS_RETURN ||
        !is_in(go, stack->native[walked - 1].address, "runtime.asmcgocall") ||
        !describe_call(go, stack->native, walked, &call) || !us_go_has_layout(go))
        return;
    const struct go_callers *callers = callers_of(go, &call, stack->time_now);
    if (callers)
        add_callers(go, stack, callers, has_callback);
}
