/* Leaving a compiled method, or a native method's wrapper. */
#include "runtimes/hotspot/decoding.h"
#include "runtimes/hotspot/exits.h"

enum {
    LONGEST_PROLOGUE = 40, /* These two are in instructions. */
    LONGEST_RUN = 80,
    LARGEST_GROWTH = 64 << 10,
};

#define MOVE_TO_RBX "\x48\xbb"

/* Where a prologue that begins at `offset` has made the whole frame, and saved rbp in it. */
static uint64_t end_of_prologue(const struct blob *blob, uint64_t offset)
{
    struct tracker tracker;
    struct instruction instruction;
    us_tracker_begin(&tracker, x86_64());
    for (int i = 0; i < LONGEST_PROLOGUE && decode_next(blob, &offset, &instruction); i++) {
        us_tracker_apply(&tracker, &instruction);
        struct frame_exit exit = exit_after(&tracker, blob->frame_size);
        if (is_same(exit.pc, slot(RSP, 0)) && is_same(exit.fp, initial(RBP)))
            return offset;
    }
    return 0;
}

/* A prologue's branches all lead out of it, or around a call, so it is read straight through. */
static struct frame_exit exit_of_prologue(const struct blob *blob, uint64_t offset, uint64_t end)
{
    struct tracker tracker;
    struct instruction instruction;
    us_tracker_begin(&tracker, x86_64());
    for (int i = 0; offset < end; i++) {
        if (i == LONGEST_PROLOGUE || !decode_next(blob, &offset, &instruction))
            return no_exit();
        us_tracker_apply(&tracker, &instruction);
    }
    return exit_after(&tracker, blob->frame_size);
}

/* Whether this is the `add rsp` that begins an epilogue. `next` is the offset after it. */
static bool drops_frame(const struct blob *blob, const struct instruction *instruction,
                        uint64_t next)
{
    const struct effect *effect = instruction->effects;
    return instruction->effect_count == 1 && effect->kind == EFFECT_SET && effect->reg == RSP &&
           effect->offset == (int32_t)blob->frame_size - 2 * JVM_WORD &&
           byte_at(blob, next) == POP_RBP;
}

/* A method leaves with no frame, whether it returns or jumps to a stub. */
static bool leaves_method(const struct blob *blob, const struct tracker *tracker,
                          const struct instruction *instruction)
{
    return instruction->flow == FLOW_RETURN ||
           (instruction->flow == FLOW_JUMP && instruction->target >= blob->code.size) ||
           (instruction->flow == FLOW_INDIRECT && tracker->has_just_popped);
}

/*
 * The straight run ahead shows whether the frame is being taken down, or has grown for a moment, as
 * it does around a collector's barrier.
 */
static struct frame_exit exit_of_body(const struct blob *blob, uint64_t offset)
{
    struct tracker tracker;
    struct instruction instruction;
    us_tracker_begin(&tracker, x86_64());
    int32_t growth = 0;
    for (int i = 0;
         i < LONGEST_RUN && offset < blob->stubs && decode_next(blob, &offset, &instruction); i++) {
        /* After a call that never returns comes other code, which may have no frame. */
        struct value sp = tracker.registers[RSP];
        bool has_popped_all =
            counts_from(sp, RSP) && sp.offset >= (int32_t)blob->frame_size - JVM_WORD;
        if (leaves_method(blob, &tracker, &instruction) && (!tracker.has_called || has_popped_all))
            return exit_after(&tracker, 0);
        if (drops_frame(blob, &instruction, offset) ||
            (instruction.flow != FLOW_NEXT && instruction.flow != FLOW_BRANCH &&
             instruction.flow != FLOW_CALL))
            break;
        us_tracker_apply(&tracker, &instruction);
        if (counts_from(tracker.registers[RSP], RSP))
            growth = MAX(growth, tracker.registers[RSP].offset);
    }
    return growth <= LARGEST_GROWTH ? exit_by_size(blob->frame_size + (uint32_t)growth) : no_exit();
}

bool us_jvm_is_in_call_stub(const struct blob *blob, uint64_t offset)
{
    enum {
        MOVE_SIZE = 10
    };
    uint64_t start = byte_at(blob, offset) == JUMP ? offset - MOVE_SIZE : offset;
    return offset >= blob->stubs && has_bytes(blob, start, MOVE_TO_RBX) &&
           byte_at(blob, start + MOVE_SIZE) == JUMP;
}

struct frame_exit us_jvm_nmethod_exit(const struct blob *blob, uint64_t offset,
                                      unspool_address_kind kind, bool has_debug_point)
{
    if (has_debug_point && kind == UNSPOOL_ADDRESS_RETURN)
        return exit_by_size(blob->frame_size);
    if (blob->is_osr && offset >= blob->osr_entry) {
        uint64_t end = end_of_prologue(blob, blob->osr_entry);
        if (offset < end)
            return exit_of_prologue(blob, offset, end);
    }
    if (offset <= blob->entry || !blob->frame_size ||
        (kind == UNSPOOL_ADDRESS_PC && us_jvm_is_in_call_stub(blob, offset)))
        return exit_by_size(0);
    if (offset < blob->frame_complete && blob->frame_complete < blob->code.size)
        return exit_of_prologue(blob, offset, blob->frame_complete);
    if (offset < blob->stubs)
        return exit_of_body(blob, offset);
    return exit_by_size(blob->frame_size);
}
