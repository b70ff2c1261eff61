/* Follows Go from one of its stacks to another, where the other one can be read. */
#include "unwind/evaluate.h"
#include "unwind/go_runtime.h"
#include "unwind/walker.h"

enum {
    X86_64_R14 = 14,
    AARCH64_X28 = 28,
};

static uint64_t word_at(const unspool_walker *walker, uint64_t address)
{
    uint64_t value;
    return snapshot_read(&walker->snapshot, address, walker->arch->word_size, &value) ? value : 0;
}

static uint64_t running_goroutine(const unspool_walker *walker)
{
    const unspool_registers *registers = walker->snapshot.registers;
    unsigned g = arch_has_link_register(walker->arch) ? AARCH64_X28 : X86_64_R14;
    if (!register_is_known(registers, g))
        return 0;
    uint64_t thread = word_at(walker, registers->value[g] + G_THREAD);
    for (uint64_t at = M_FIRST_CANDIDATE; thread && at <= M_LAST_CANDIDATE; at += 8) {
        uint64_t goroutine = word_at(walker, thread + at);
        if (goroutine && word_at(walker, goroutine + G_THREAD) == thread &&
            word_at(walker, goroutine + G_SAVED_SELF) == goroutine)
            return goroutine;
    }
    return 0;
}

/* morestack clears fp, but saves the state of the function that ran out of stack. */
static bool resume_goroutine(const unspool_walker *walker, unspool_registers *caller)
{
    const struct arch *arch = walker->arch;
    uint64_t goroutine = running_goroutine(walker);
    if (!goroutine)
        return false;
    uint64_t link = word_at(walker, goroutine + G_SAVED_LINK);
    register_set(caller, arch->return_column,
                 link ? link : word_at(walker, goroutine + G_SAVED_LINK + 8));
    register_set(caller, arch->pc, word_at(walker, goroutine + G_SAVED_PC));
    register_set(caller, arch->sp, word_at(walker, goroutine + G_SAVED_SP));
    return caller->value[arch->sp] != 0;
}

/*
 * asmcgocall keeps its goroutine and its depth on the system stack. Gives 0 if it did not switch.
 * The slots that an old release leaves unused may hold a stale goroutine, but no depth beside it.
 */
static uint64_t sp_from_depth(const unspool_walker *walker)
{
    static const struct {
        uint8_t goroutine, depth;
    } layouts[] = GO_SWITCH_SLOTS;
    for (size_t i = 0; i < COUNT_OF(layouts); i++) {
        uint64_t goroutine = word_at(walker, walker->at.sp + layouts[i].goroutine);
        if (!goroutine || word_at(walker, goroutine + G_SAVED_SELF) != goroutine)
            continue;
        uint64_t top = word_at(walker, goroutine + G_STACK_TOP),
                 depth = word_at(walker, walker->at.sp + layouts[i].depth);
        if (depth && depth % 8 == 0 && depth < top - word_at(walker, goroutine + G_STACK_BOTTOM))
            return top - depth;
    }
    return 0;
}

static bool return_from(const unspool_walker *walker, uint64_t sp, unspool_registers *caller)
{
    register_set(caller, walker->arch->pc, word_at(walker, sp));
    register_set(caller, walker->arch->sp, sp + 8);
    return sp != 0;
}

static bool follow_frame_record(const unspool_walker *walker, const struct row *row, uint64_t fp,
                                unspool_registers *caller)
{
    const struct arch *arch = walker->arch;
    register_set(caller, arch->fp, word_at(walker, fp));
    register_set(caller, arch->pc, word_at(walker, fp + 8));
    /* The record tops the frame on x86-64, and begins just below it on aarch64. */
    register_set(caller, arch->sp,
                 fp + 8 + (arch_has_link_register(arch) ? (uint64_t)row->cfa.offset : 8));
    return fp != UNKNOWN_FP;
}

bool us_cross_stack_switch(const unspool_walker *walker, const struct row *row,
                           unspool_registers *caller)
{
    caller->known = 0;
    /* An interrupted function may be on either stack, with its frame half made. */
    if (walker->at.kind != UNSPOOL_ADDRESS_RETURN || walker->arch->word_size != 8)
        return false;
    uint64_t found;
    switch (row->crossing) {
    case CROSSING_BY_FRAME_POINTER:
    case CROSSING_OF_CALLBACK:
        return follow_frame_record(walker, row, walker->at.fp, caller);
    case CROSSING_BY_GOROUTINE:
        return resume_goroutine(walker, caller);
    case CROSSING_BY_DEPTH:
        found = sp_from_depth(walker);
        return follow_frame_record(
            walker, row,
            found ? found - (arch_has_link_register(walker->arch) ? 8 : 0) : walker->at.fp, caller);
    case CROSSING_FRAMELESS_BY_DEPTH:
        return return_from(walker, sp_from_depth(walker), caller);
    case CROSSING_FRAMELESS_BY_SAVED_SP:
        found = running_goroutine(walker);
        return found && return_from(walker, word_at(walker, found + G_SAVED_SP), caller);
    default:
        return false;
    }
}
