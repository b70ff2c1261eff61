/* Leaving the interpreter, whose frame pointer holds except as it enters or leaves a method. */
#include "runtimes/hotspot/decoding.h"
#include "runtimes/hotspot/exits.h"

enum {
    MOST_CODELETS = 4096,
    LARGEST_CODELET = 128 << 10,
};

/* A piece of the interpreter, such as one bytecode's. */
struct codelet {
    uint64_t start, end; /* Offsets in the blob's code. */
    bool is_method_entry;
};

static bool find_codelet(struct jvm *jvm, const struct blob *blob, uint64_t offset,
                         struct codelet *codelet)
{
    const uint64_t *at = jvm->layout.at;
    uint64_t queue = jvm_field(jvm, 0, JVM_INTERPRETER, JVM_WORD);
    uint64_t start = jvm_field(jvm, queue, QUEUE_BUFFER, JVM_WORD) - blob->code_start;
    for (uint64_t size, count = 0; start <= offset && count < MOST_CODELETS;
         start += size, count++) {
        struct cursor cursor = cursor_at(blob->code, start + at[CODELET_SIZE]);
        size = cursor_u32(&cursor);
        if (!size || size > LARGEST_CODELET)
            break;
        if (offset - start >= size)
            continue;
        cursor = cursor_at(blob->code, start + at[CODELET_DESCRIPTION]);
        const char *description = us_jvm_keep_string(jvm, cursor_u64(&cursor));
        *codelet = (struct codelet){start + at[SIZE_OF_CODELET], MIN(start + size, blob->code.size),
                                    description && strstr(description, "method entry point")};
        /* Padding aligns the code. */
        while (codelet->start < offset &&
               (!byte_at(blob, codelet->start) || byte_at(blob, codelet->start) == TRAP))
            codelet->start++;
        return description != NULL;
    }
    return false;
}

static unsigned popped_register(const struct instruction *instruction)
{
    const struct effect *effects = instruction->effects;
    return instruction->effect_count == 2 && effects[0].reg == RSP && effects[1].kind == EFFECT_LOAD
               ? effects[1].reg
               : REGISTER_UNKNOWN;
}

static bool pushes(const struct instruction *instruction, unsigned number)
{
    const struct effect *effects = instruction->effects;
    return instruction->effect_count == 2 && effects[0].kind == EFFECT_STORE &&
           effects[0].reg == number && effects[1].reg == RSP;
}

/* Whether this is the `mov rbp, rsp` that follows `push rbp`. */
static bool makes_frame(const struct instruction *instruction)
{
    const struct effect *effect = instruction->effects;
    return instruction->effect_count == 1 && effect->kind == EFFECT_SET && effect->reg == RBP &&
           effect->base == RSP;
}

/* What a codelet has done to the frame, read in the order in which its code lies. */
struct progress {
    enum interpreter_phase phase;
    struct value return_address; /* While it enters a method. */
    unsigned holder;             /* The register that it pops the return address into, to leave. */
};

static void advance(struct progress *progress, const struct codelet *codelet,
                    const struct instruction *instruction, bool is_leave)
{
    unsigned popped = popped_register(instruction);
    bool leaves_codelet =
        instruction->flow == FLOW_RETURN || instruction->flow == FLOW_INDIRECT ||
        (instruction->flow == FLOW_JUMP &&
         (instruction->target < codelet->start || instruction->target >= codelet->end));
    switch (progress->phase) {
    case INTERPRETER_ENTERING:
        if (makes_frame(instruction))
            progress->phase = INTERPRETER_IN_FRAME;
        else if (popped == RAX || pushes(instruction, RAX))
            progress->return_address = popped == RAX ? initial(RAX) : slot(RSP, 0);
        else if (pushes(instruction, RBP))
            progress->return_address = slot(RSP, JVM_WORD);
        break;
    case INTERPRETER_IN_FRAME:
        if (is_leave)
            *progress = (struct progress){INTERPRETER_FRAMELESS, .holder = REGISTER_UNKNOWN};
        else if (makes_frame(instruction))
            progress->phase = INTERPRETER_IN_HELPER;
        break;
    case INTERPRETER_IN_HELPER:
        if (is_leave)
            progress->phase = INTERPRETER_IN_FRAME;
        break;
    case INTERPRETER_FRAMELESS:
        if (leaves_codelet)
            progress->phase = INTERPRETER_IN_FRAME;
        else if (progress->holder == REGISTER_UNKNOWN)
            progress->holder = popped;
    }
}

/*
 * Some intrinsics, such as Math.sqrt, are entered and left with no frame. For those, gives the
 * register through which they return.
 */
static unsigned holder_in_intrinsic(const struct blob *blob, const struct codelet *codelet)
{
    struct instruction instruction;
    unsigned holder = REGISTER_UNKNOWN;
    for (uint64_t at = codelet->start; at < codelet->end && decode_next(blob, &at, &instruction);) {
        if (makes_frame(&instruction))
            break;
        if (instruction.flow == FLOW_INDIRECT)
            return holder;
        if (popped_register(&instruction) != REGISTER_UNKNOWN)
            holder = popped_register(&instruction);
    }
    return REGISTER_UNKNOWN;
}

static struct progress progress_at(const struct blob *blob, const struct codelet *codelet,
                                   uint64_t offset)
{
    struct progress progress = {.phase = INTERPRETER_IN_FRAME};
    if (codelet->is_method_entry) {
        progress = (struct progress){INTERPRETER_ENTERING, slot(RSP, 0),
                                     holder_in_intrinsic(blob, codelet)};
        if (progress.holder != REGISTER_UNKNOWN)
            return (struct progress){INTERPRETER_FRAMELESS, .holder = progress.holder};
    }
    struct instruction instruction;
    for (uint64_t at = codelet->start; at < codelet->end;) {
        bool awaits_pop =
            progress.phase == INTERPRETER_FRAMELESS && progress.holder == REGISTER_UNKNOWN;
        bool is_leave = byte_at(blob, at) == LEAVE;
        if ((at >= offset && !awaits_pop) || !decode_next(blob, &at, &instruction))
            break;
        advance(&progress, codelet, &instruction, is_leave);
    }
    return progress;
}

struct frame_exit us_jvm_interpreter_exit(struct jvm *jvm, const struct blob *blob, uint64_t offset,
                                          enum interpreter_phase *phase)
{
    struct codelet codelet;
    *phase = INTERPRETER_FRAMELESS;
    if (!find_codelet(jvm, blob, offset, &codelet))
        return no_exit();
    struct progress progress = progress_at(blob, &codelet, offset);
    *phase = progress.phase;
    if (progress.phase == INTERPRETER_ENTERING)
        return (struct frame_exit){progress.return_address, initial(R13), .fp = initial(RBP)};
    if (progress.phase != INTERPRETER_FRAMELESS)
        return (struct frame_exit){slot(RBP, JVM_WORD), slot(RBP, SLOT_CALLER_SP),
                                   .fp = slot(RBP, 0)};
    return us_jvm_frameless_exit(jvm, blob, codelet.start, codelet.end, offset, progress.holder);
}
