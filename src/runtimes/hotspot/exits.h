/*
 * How to leave a frame of HotSpot's x86-64 code, at any instruction. A blob's frame size holds only
 * between its prologue and its epilogue, and most stubs have none, so the code is read.
 */
#ifndef UNSPOOL_RUNTIMES_HOTSPOT_EXITS_H
#define UNSPOOL_RUNTIMES_HOTSPOT_EXITS_H

#include "runtimes/hotspot/code_cache.h"
#include "unwind/analysis/values.h"

/* DWARF numbers. The interpreter gives some registers a fixed use. */
enum {
    RAX = 0,
    RDX = 1,
    RBX = 3, /* The method that is being entered. */
    RBP = UNSPOOL_X86_64_RBP,
    RSP = UNSPOOL_X86_64_RSP,
    R13 = 13, /* The caller's sp on entry, and then the place in the bytecode. */
};

/* An interpreted frame's slots, from its frame pointer. */
enum {
    SLOT_CALLER_SP = -8,
    SLOT_METHOD = -24,
    SLOT_BYTECODE = -64,
};

/* The caller's registers, in terms of this frame's. */
struct frame_exit {
    struct value pc, sp, fp;
    struct value saved_sp; /* What BASE_SAVED_SP stands for. */
    struct value r13;      /* Only with `keeps_r13`, for stubs that the interpreter calls. */
    bool keeps_r13;
};

enum interpreter_phase {
    INTERPRETER_IN_FRAME,
    INTERPRETER_ENTERING,  /* The method is in rbx, and has no frame yet. */
    INTERPRETER_FRAMELESS, /* The frame is gone, or is not needed. */
    INTERPRETER_IN_HELPER, /* Such as a collector's barrier, with a frame record of its own. */
};

/* Each of these takes an offset in the blob's code. An exit that is not found has an unknown pc. */
struct frame_exit us_jvm_nmethod_exit(const struct blob *blob, uint64_t offset,
                                      unspool_address_kind kind, bool has_debug_point);
struct frame_exit us_jvm_stub_exit(struct jvm *jvm, const struct blob *blob, uint64_t offset,
                                   unspool_address_kind kind);
struct frame_exit us_jvm_interpreter_exit(struct jvm *jvm, const struct blob *blob, uint64_t offset,
                                          enum interpreter_phase *phase);

/* A compiled method calls an interpreted one through a stub of its own: `mov rbx, method; jmp`. */
bool us_jvm_is_in_call_stub(const struct blob *blob, uint64_t offset);

/* The bytes of heap that a JVM's `search` takes. */
size_t us_jvm_exit_search_size(void);

/* The way out of a part of the interpreter that has no frame, and returns through `holder`. */
struct frame_exit us_jvm_frameless_exit(struct jvm *jvm, const struct blob *blob, uint64_t start,
                                        uint64_t end, uint64_t offset, unsigned holder);

static inline struct frame_exit no_exit(void)
{
    return (struct frame_exit){.pc = unknown};
}

static inline struct value slot(unsigned base, int32_t offset)
{
    return (struct value){(uint8_t)base, true, offset};
}

/* The exit, given that at the end of the tracker's path the frame has this many bytes. */
static inline struct frame_exit exit_after(const struct tracker *tracker, uint32_t frame_size)
{
    struct value top = plus(tracker->registers[RSP], MAX(frame_size, JVM_WORD));
    return (struct frame_exit){
        .pc = us_tracker_load(tracker, plus(top, -JVM_WORD)),
        .sp = top,
        .fp = frame_size > JVM_WORD ? us_tracker_load(tracker, plus(top, -2 * JVM_WORD))
                                    : tracker->registers[RBP],
        .saved_sp = tracker->saved_sp,
    };
}

static inline struct frame_exit exit_by_size(uint32_t frame_size)
{
    int32_t top = (int32_t)MAX(frame_size, JVM_WORD);
    return (struct frame_exit){slot(RSP, top - JVM_WORD), plus(initial(RSP), top),
                               .fp = top > JVM_WORD ? slot(RSP, top - 2 * JVM_WORD) : initial(RBP)};
}

static inline struct frame_exit exit_by_frame_pointer(void)
{
    return (struct frame_exit){slot(RBP, JVM_WORD), plus(initial(RBP), 2 * JVM_WORD),
                               .fp = slot(RBP, 0)};
}

#endif
