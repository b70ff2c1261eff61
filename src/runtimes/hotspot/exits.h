/*
 * How to leave a frame of HotSpot's x86-64 code, at any instruction. A blob's frame size holds only
 * between its prologue and its epilogue, and most stubs have none, so the code is read.
 */
#ifndef UNSPOOL_RUNTIMES_HOTSPOT_EXITS_H
#define UNSPOOL_RUNTIMES_HOTSPOT_EXITS_H

#include "runtimes/hotspot/code_cache.h"
#include "unwind/analysis/tracker.h"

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

size_t us_jvm_exit_search_size(void);

/* Decodes the instruction at `*offset`, and moves that past it. Its target is an offset too. */
bool us_jvm_decode(const struct blob *blob, uint64_t *offset, struct instruction *instruction);

#endif
