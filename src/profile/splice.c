#include "profile/splice.h"

#include "unwind/evaluate.h"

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

/*
 * C code that never touches fp leaves it at the frame of Go's switch, which the chain then skips.
 * Following fp through the copy as the kernel did shows where the chain left for the other stack.
 */
static bool skip_to_switch(struct cursor *chain, const unspool_walker *walker)
{
    const unspool_snapshot *snapshot = &walker->snapshot;
    const struct arch *arch = walker->arch;
    if (!register_is_known(snapshot->registers, arch->fp) || walker->at.fp == UNKNOWN_FP ||
        walker->at.kind != UNSPOOL_ADDRESS_RETURN)
        return false;
    uint64_t fp = snapshot->registers->value[arch->fp];
    for (cursor_u64(chain); fp != walker->at.fp && cursor_left(chain); cursor_u64(chain)) {
        if (!snapshot_read(snapshot, fp, arch->word_size, &fp))
            return false;
    }
    return cursor_left(chain);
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

static const struct cache_entry *entry_of(unspool_walker *walker, uint64_t address,
                                          unspool_address_kind kind)
{
    return us_cache_entry(&walker->cache, walker->snapshot.space, walker->arch, address, kind);
}

static const struct row *row_of(unspool_walker *walker, const unspool_frame *frame)
{
    const struct region *region = us_space_region(
        walker->snapshot.space, frame->address - (frame->kind == UNSPOOL_ADDRESS_RETURN));
    return region ? us_cache_row(&walker->cache, walker->arch, region, frame->address, frame->kind)
                  : NULL;
}

static enum crossing crossing_of(unspool_walker *walker, const unspool_frame *frame)
{
    const struct row *row = entry_of(walker, frame->address, frame->kind)->step.kind == STEP_SWITCH
                                ? row_of(walker, frame)
                                : NULL;
    return row && frame->kind == UNSPOOL_ADDRESS_RETURN ? row->crossing : CROSSING_NONE;
}

static size_t follow_chain(unspool_walker *walker, struct cursor rest, unspool_frame *frames,
                           size_t count, size_t capacity, unspool_end *end)
{
    struct step step = entry_of(walker, frames[count - 1].address, frames[count - 1].kind)->step;
    while (count < capacity && cursor_left(&rest) && keeps_chain(walker->arch, step)) {
        uint64_t address = cursor_u64(&rest) & walker->snapshot.address_mask;
        const struct cache_entry *entry = entry_of(walker, address, UNSPOOL_ADDRESS_RETURN);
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

/*
 * Adds the Go frames that called C, which lie in the copy just beyond a callback's. The runtime
 * puts a frame of its own between the two. The first is marked as a guess, since C frames are lost.
 */
static size_t step_over_c(unspool_walker *walker, unspool_frame callback, unspool_frame *frames,
                          size_t count, size_t capacity, unspool_end *end)
{
    const struct arch *arch = walker->arch;
    const struct row *row = row_of(walker, &callback);
    uint64_t sp = callback.sp + (uint64_t)row->cfa.offset, pc;
    if (capacity - count < 2 ||
        !snapshot_read(&walker->snapshot, sp + (uint64_t)row->registers[arch->return_column].offset,
                       arch->word_size, &pc))
        return count;
    unspool_registers registers = {0};
    register_set(&registers, arch->pc, pc);
    register_set(&registers, arch->sp, sp);
    unspool_snapshot snapshot = walker->snapshot;
    snapshot.registers = &registers;
    unspool_end new_end;
    size_t walked = unspool_walk(walker, &snapshot, frames + count, capacity - count, &new_end);
    /* A thread that C started has no Go code below its callback. */
    if (walked < 2 || frames[count + 1].method != UNSPOOL_METHOD_GO_TABLE)
        return count;
    memmove(frames + count, frames + count + 1, (walked - 1) * sizeof *frames);
    frames[count].method = UNSPOOL_METHOD_FRAME_POINTER;
    *end = new_end;
    return count + walked - 1;
}

size_t us_splice_chain(unspool_walker *walker, struct bytes chain, unspool_frame *frames,
                       size_t count, size_t capacity, unspool_end *end)
{
    if (!count)
        return 0;
    unspool_frame last = frames[count - 1];
    enum crossing crossing = crossing_of(walker, &last);
    bool calls_c = crossing == CROSSING_BY_DEPTH || crossing == CROSSING_FRAMELESS_BY_DEPTH;
    if (walker->arch->frame_record != FRAME_RECORD_NONE) {
        struct cursor rest = cursor_over(chain);
        bool agrees = skip_overlap(&rest, walker->snapshot.address_mask, frames, count);
        if (!agrees && calls_c) {
            rest = cursor_over(chain);
            agrees = skip_to_switch(&rest, walker);
        }
        count = agrees ? follow_chain(walker, rest, frames, count, capacity, end) : count;
    }
    while (*end == UNSPOOL_END_OTHER_STACK && crossing == CROSSING_OF_CALLBACK) {
        size_t earlier_count = count;
        count = step_over_c(walker, last, frames, count, capacity, end);
        last = frames[count - 1];
        crossing = count > earlier_count ? crossing_of(walker, &last) : CROSSING_NONE;
    }
    return count;
}
