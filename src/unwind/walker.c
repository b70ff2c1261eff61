#include "unwind/walker.h"

#include <stdlib.h>

#include "unwind/evaluate.h"

enum {
    DEFAULT_CACHE_ENTRIES = 1 << 18,
    MOST_CACHE_ENTRIES = 1 << 24,
    DEEPEST_STEPPED_WALK = 1 << 20,
};

unspool_walker *unspool_walker_new(const unspool_walker_options *given, unspool_error *error)
{
    unspool_walker_options options;
    if (!us_read_options(&options, sizeof options, given, error))
        return NULL;
    size_t wanted = options.cache_entries ? options.cache_entries : DEFAULT_CACHE_ENTRIES;
    size_t entry_count = 2;
    while (entry_count < MIN(wanted, MOST_CACHE_ENTRIES))
        entry_count *= 2;

    unspool_walker *walker = calloc(1, sizeof *walker);
    if (!walker || !us_cache_init(&walker->cache, entry_count)) {
        free(walker);
        us_fail_memory(error);
        return NULL;
    }
    walker->end = UNSPOOL_END_UNAVAILABLE;
    return walker;
}

void unspool_walker_free(unspool_walker *walker)
{
    if (walker)
        us_cache_free(&walker->cache);
    free(walker);
}

void unspool_walker_get_stats(const unspool_walker *walker, unspool_walker_stats *stats)
{
    unspool_walker_stats ours = {
        .cache_hits = walker->lookups - walker->cache.misses,
        .cache_misses = walker->cache.misses,
        .full_steps = walker->full_steps,
    };
    us_write_sized(stats, &ours, sizeof ours);
}

void unspool_walk_begin(unspool_walker *walker, const unspool_snapshot *given)
{
    unspool_snapshot *snapshot = &walker->snapshot;
    walker->end = UNSPOOL_END_UNAVAILABLE;
    if (LIKELY(given->size == sizeof *snapshot))
        *snapshot = *given;
    else if (!us_read_options(snapshot, sizeof *snapshot, given, NULL))
        return;
    const struct arch *arch = walker->arch = us_arch(snapshot->arch);
    const unspool_registers *registers = snapshot->registers;
    if (!arch || (!snapshot->space && !walker->live) || !registers ||
        !register_is_known(registers, arch->pc) || !register_is_known(registers, arch->sp))
        return;

    if (!snapshot->address_mask)
        snapshot->address_mask =
            arch->signs_addresses && snapshot->space ? snapshot->space->address_mask : UINT64_MAX;
    snapshot->address_mask &= arch_word_mask(arch) - arch->has_thumb;
    walker->at = walker->checkpoint = (struct position){
        .pc = registers->value[arch->pc] & ~(uint64_t)arch->has_thumb,
        .sp = registers->value[arch->sp],
        .fp = register_is_known(registers, arch->fp) ? registers->value[arch->fp] : UNKNOWN_FP,
        .kind = UNSPOOL_ADDRESS_PC,
        .method = UNSPOOL_METHOD_REGISTERS,
    };
    walker->checkpoint_registers = registers;
    walker->stalls = 0;
    walker->callee = (struct callee){0};
    walker->has_left_stack = false;
    walker->end = UNSPOOL_END_NONE;
}

/* Reports the frame at `walker->at` and leaves it. Returns false if it proves to be no frame. */
static bool take_frame(unspool_walker *walker, unspool_frame *frame)
{
    const struct position *at = &walker->at;
    const unspool_space *space = walker->snapshot.space;
    const struct cache_entry *entry =
        cache_entry_of_frame(&walker->cache, space, walker->arch, key_of_space(space, walker->arch),
                             at->pc, at->kind, at->sp);
    walker->lookups++;
    if (entry->step.kind == STEP_UNMAPPED && at->kind == UNSPOOL_ADDRESS_RETURN) {
        walker->end = us_try_step_again(walker);
        return false;
    }
    *frame = (unspool_frame){at->pc, at->sp, entry->tag, at->kind, at->method, {0}};
    walker->end = us_careful_step(walker, entry->step);
    return true;
}

static uint64_t load_word(const uint8_t *stack, uint64_t offset)
{
    uint64_t word;
    memcpy(&word, stack + offset, sizeof word);
    return word;
}

/*
 * The fast tier: takes frames for as long as their rules are simple, and their slots lie in the
 * copy. Both slots are checked at once, where the cursor would branch for each.
 */
static unspool_frame *take_simple_frames(unspool_walker *walker, unspool_frame *first,
                                         const unspool_frame *limit)
{
    const unspool_snapshot *snapshot = &walker->snapshot;
    struct position *at = &walker->at;
    if (snapshot->stack_size < sizeof(uint64_t) || walker_lacks_sp(walker))
        return first;
    const uint8_t *stack = snapshot->stack;
    const uint64_t origin = snapshot->stack_address, last = snapshot->stack_size - sizeof(uint64_t);
    const uint64_t word_mask = arch_word_mask(walker->arch), pc_mask = snapshot->address_mask;
    const unspool_space *space = snapshot->space;
    const struct arch *arch = walker->arch;
    const uint64_t space_key = key_of_space(space, arch);

    /* sp and fp count from the start of the copy here. */
    uint64_t pc = at->pc, sp = at->sp - origin, fp = at->fp - origin;
    uint8_t kind = at->kind, method = at->method;
    unspool_frame *frame = first;
    for (; frame < limit; frame++) {
        const struct cache_entry *entry =
            cache_entry_of_frame(&walker->cache, space, arch, space_key, pc, kind, sp + origin);
        if (UNLIKELY(entry->step.kind > STEP_FROM_FP))
            break;
        const struct step *step = &entry->step;
        uint64_t base = step->kind == STEP_FROM_FP ? fp : sp;
        uint64_t return_slot = base + (uint64_t)step->return_offset;
        uint64_t fp_slot = base + (uint64_t)step->fp_offset;
        uint64_t cfa = base + step->cfa_offset;
        if (UNLIKELY(MAX(return_slot, fp_slot) > last || return_slot < sp || cfa <= sp))
            break;

        *frame = (unspool_frame){pc, sp + origin, entry->tag, kind, method, {0}};
        uint64_t saved_fp = (load_word(stack, fp_slot) & word_mask) - origin;
        fp = fp_slot == return_slot ? fp : saved_fp;
        pc = load_word(stack, return_slot) & pc_mask;
        sp = cfa;
        kind = UNSPOOL_ADDRESS_RETURN;
        method = step->method;
    }
    size_t count = (size_t)(frame - first);
    *at = (struct position){pc, sp + origin, fp + origin, at->depth + count, kind, method};
    walker->lookups += count;
    return frame;
}

size_t unspool_walk(unspool_walker *walker, const unspool_snapshot *snapshot, unspool_frame *frames,
                    size_t capacity, unspool_end *end)
{
    unspool_walk_begin(walker, snapshot);
    size_t count = 0;
    while (!walker->end && count < capacity) {
        count = (size_t)(take_simple_frames(walker, frames + count, frames + capacity) - frames);
        if (count < capacity)
            count += take_frame(walker, &frames[count]);
    }
    if (end)
        *end = walker->end ? walker->end : UNSPOOL_END_DEPTH_LIMIT;
    return count;
}

unspool_end unspool_walk_next(unspool_walker *walker, unspool_frame *frame)
{
    if (!walker->end && walker->at.depth == DEEPEST_STEPPED_WALK)
        walker->end = UNSPOOL_END_DEPTH_LIMIT;
    while (!walker->end) {
        if (take_frame(walker, frame))
            return UNSPOOL_END_NONE;
    }
    return walker->end;
}
