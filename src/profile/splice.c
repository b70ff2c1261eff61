#include "profile/splice.h"

/* The chain may skip the callers that keep no frame pointer, but must hold nothing else. */
static bool skip_overlap(struct cursor *chain, uint64_t address_mask, const unspool_frame *frames,
                         size_t count)
{
    cursor_u64(chain);
    size_t matched = 0;
    while (matched + 1 < count) {
        uint64_t address = cursor_u64(chain) & address_mask;
        do
            matched++;
        while (matched < count && frames[matched].address != address);
    }
    return count > 1 && matched + 1 == count;
}

/* Whether fp points at this frame's own record, so that the chain's next entry is its caller. */
static bool keeps_chain(const struct arch *arch, struct step step)
{
    if (step.kind == STEP_GUESS || step.kind == STEP_UNKNOWN_CODE || step.kind == STEP_SWITCH)
        return true;
    bool is_from_fp = step.kind == STEP_FROM_FP || step.kind == STEP_CHECKED_FROM_FP;
    bool has_record =
        step.kind <= STEP_CHECKED_FROM_FP && step.return_offset == step.fp_offset + arch->word_size;
    /* On x86, code that counts from sp saves fp as it would any other register. */
    return has_record &&
           (is_from_fp || step.method == UNSPOOL_METHOD_GO_TABLE || arch_has_link_register(arch));
}

size_t us_splice_chain(unspool_walker *walker, struct bytes chain, unspool_frame *frames,
                       size_t count, size_t capacity, unspool_end *end)
{
    const struct arch *arch = walker->arch;
    const unspool_snapshot *snapshot = &walker->snapshot;
    struct cursor rest = cursor_over(chain);
    if (arch->frame_record == FRAME_RECORD_NONE ||
        !skip_overlap(&rest, snapshot->address_mask, frames, count))
        return count;

    const unspool_frame *last = &frames[count - 1];
    struct step step =
        us_cache_entry(&walker->cache, snapshot->space, arch, last->address, last->kind)->step;
    while (count < capacity && cursor_left(&rest) && keeps_chain(arch, step)) {
        uint64_t address = cursor_u64(&rest) & snapshot->address_mask;
        const struct cache_entry *entry =
            us_cache_entry(&walker->cache, snapshot->space, arch, address, UNSPOOL_ADDRESS_RETURN);
        step = entry->step;
        if (step.kind == STEP_UNMAPPED)
            break;
        frames[count++] = (unspool_frame){.address = address,
                                          .tag = entry->tag,
                                          .kind = UNSPOOL_ADDRESS_RETURN,
                                          .method = UNSPOOL_METHOD_FRAME_POINTER};
        if (step.kind == STEP_END)
            *end = step.method;
    }
    return count;
}
