#include "runtimes/hotspot/exits.h"

#include <stdlib.h>

#include "unwind/analysis/values.h"

enum {
    LONGEST_PROLOGUE = 40, /* These three are in instructions. */
    LONGEST_RUN = 80,
    LONGEST_SEARCH = 30000,
    MOST_PENDING = 48,
    MOST_TARGETS = 1024,
    LEAVE = 0xc9,
    POP_RDX = 0x5a,
    POP_RBP = 0x5d,
    JUMP = 0xe9,
    TRAP = 0xcc,
};

#define ALIGN_RSP "\x48\x83\xe4\xf0"
#define MOVE_TO_RBX "\x48\xbb"

static const struct frame_exit no_exit = {.pc.base = REGISTER_UNKNOWN};

static struct value slot(unsigned base, int32_t offset)
{
    return (struct value){(uint8_t)base, true, offset};
}

static const struct arch *x86_64(void)
{
    return us_arch(UNSPOOL_ARCH_X86_64);
}

static bool has_bytes(const struct blob *blob, uint64_t offset, const char *bytes)
{
    return bytes_equal(bytes_slice(blob->code, offset, strlen(bytes)), bytes_of_string(bytes));
}

static uint8_t byte_at(const struct blob *blob, uint64_t offset)
{
    struct cursor cursor = cursor_at(blob->code, offset);
    return cursor_u8(&cursor);
}

bool us_jvm_decode(const struct blob *blob, uint64_t *offset, struct instruction *instruction)
{
    struct cursor cursor = cursor_at(blob->code, *offset);
    *instruction = (struct instruction){0};
    x86_64()->decode(&cursor, *offset, instruction);
    *offset = blob->code.size - cursor_left(&cursor);
    return !cursor.failed;
}

/* The exit, given that at the end of the tracker's path the frame has this many bytes. */
static struct frame_exit exit_after(const struct tracker *tracker, uint32_t frame_size)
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

static struct frame_exit exit_by_size(uint32_t frame_size)
{
    int32_t top = (int32_t)MAX(frame_size, JVM_WORD);
    return (struct frame_exit){slot(RSP, top - JVM_WORD), plus(initial(RSP), top),
                               .fp = top > JVM_WORD ? slot(RSP, top - 2 * JVM_WORD) : initial(RBP)};
}

static struct frame_exit exit_by_frame_pointer(void)
{
    return (struct frame_exit){slot(RBP, JVM_WORD), plus(initial(RBP), 2 * JVM_WORD),
                               .fp = slot(RBP, 0)};
}

/* ---- Compiled methods ---- */

/* Where a prologue that begins at `offset` has made the whole frame, and saved rbp in it. */
static uint64_t end_of_prologue(const struct blob *blob, uint64_t offset)
{
    struct tracker tracker;
    struct instruction instruction;
    us_tracker_begin(&tracker, x86_64());
    for (int i = 0; i < LONGEST_PROLOGUE && us_jvm_decode(blob, &offset, &instruction); i++) {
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
        if (i == LONGEST_PROLOGUE || !us_jvm_decode(blob, &offset, &instruction))
            return no_exit;
        us_tracker_apply(&tracker, &instruction);
    }
    return exit_after(&tracker, blob->frame_size);
}

/*
 * The straight run ahead shows whether the frame is being taken down, or has grown for a moment, as
 * it does around a collector's barrier. A jump out of the method is made with no frame.
 */
static struct frame_exit exit_of_body(const struct blob *blob, uint64_t offset)
{
    struct tracker tracker;
    struct instruction instruction;
    us_tracker_begin(&tracker, x86_64());
    int32_t growth = 0;
    for (int i = 0;
         i < LONGEST_RUN && offset < blob->stubs && us_jvm_decode(blob, &offset, &instruction);
         i++) {
        struct value sp = tracker.registers[RSP];
        if (instruction.flow == FLOW_RETURN ||
            (instruction.flow == FLOW_JUMP && instruction.target >= blob->code.size)) {
            /* After a call that never returns comes other code, which may have no frame. */
            bool has_popped_all =
                sp.base != RSP || sp.offset + JVM_WORD >= (int64_t)blob->frame_size;
            if (!tracker.has_called || (has_popped_all && sp.base != RBP))
                return exit_after(&tracker, 0);
            if (sp.base == RBP)
                growth = 0;
            break;
        }
        if (instruction.flow != FLOW_NEXT && instruction.flow != FLOW_BRANCH &&
            instruction.flow != FLOW_CALL) {
            /* A method may also leave by a jump through a register. */
            if (tracker.has_just_popped && instruction.flow == FLOW_INDIRECT)
                return exit_after(&tracker, 0);
            break;
        }
        bool is_whole_frame =
            blob->frame_size > 2 * JVM_WORD && instruction.effect_count == 1 &&
            instruction.effects[0].kind == EFFECT_SET && instruction.effects[0].reg == RSP &&
            instruction.effects[0].offset == (int32_t)blob->frame_size - 2 * JVM_WORD &&
            byte_at(blob, offset) == POP_RBP;
        if (is_whole_frame && counts_from(sp, RSP))
            return exit_after(&tracker, blob->frame_size);
        us_tracker_apply(&tracker, &instruction);
        if (counts_from(tracker.registers[RSP], RSP))
            growth = MAX(growth, tracker.registers[RSP].offset);
    }
    return growth < (int32_t)blob->code.size + UINT16_MAX
               ? exit_by_size(blob->frame_size + (uint32_t)growth)
               : no_exit;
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

/* ---- Stubs ---- */

/* How a path leaves the code, the least sure first. */
enum ending {
    ENDING_NONE,
    ENDING_JUMP,
    ENDING_INDIRECT,
    ENDING_RETURN,
};

struct path {
    uint64_t offset;
    struct tracker tracker;
};

struct exit_search {
    const struct blob *blob;
    uint64_t start, end; /* Paths stay within these offsets. */
    struct path pending[MOST_PENDING];
    size_t pending_count;
    uint64_t targets[MOST_TARGETS];
    size_t target_count;
    unsigned budget;
    enum ending ending;  /* The surest so far, */
    struct tracker best; /* and the state there. */
};

size_t us_jvm_exit_search_size(void)
{
    return sizeof(struct exit_search);
}

static bool is_new_target(struct exit_search *search, uint64_t target)
{
    for (size_t i = 0; i < search->target_count; i++) {
        if (search->targets[i] == target)
            return false;
    }
    if (search->target_count == MOST_TARGETS)
        return false;
    search->targets[search->target_count++] = target;
    return true;
}

static enum ending follow_path(struct exit_search *search, struct path *path)
{
    struct tracker *tracker = &path->tracker;
    for (; search->budget && path->offset < search->end; search->budget--) {
        /* The tracker cannot follow rbp out of a realigned frame, but sp equals it by then. */
        if (byte_at(search->blob, path->offset) == LEAVE &&
            tracker->registers[RBP].base == BASE_SAVED_SP)
            tracker->registers[RBP] = tracker->registers[RSP];
        if (search->blob->kind == BLOB_UNWINDER && byte_at(search->blob, path->offset) == POP_RDX)
            return ENDING_RETURN;
        /* A frame of a fixed size is aligned already. */
        if (search->blob->frame_size && has_bytes(search->blob, path->offset, ALIGN_RSP))
            path->offset += strlen(ALIGN_RSP);
        struct instruction instruction;
        if (!us_jvm_decode(search->blob, &path->offset, &instruction))
            break;
        bool stays = search->start <= instruction.target && instruction.target < search->end;
        switch (instruction.flow) {
        case FLOW_RETURN:
            return ENDING_RETURN;
        case FLOW_INDIRECT:
            return ENDING_INDIRECT;
        case FLOW_STOP:
            return ENDING_NONE;
        case FLOW_JUMP:
            if (!stays || !is_new_target(search, instruction.target))
                return stays ? ENDING_NONE : ENDING_JUMP;
            path->offset = instruction.target;
            break;
        case FLOW_BRANCH:
            if (stays && search->pending_count < MOST_PENDING &&
                is_new_target(search, instruction.target))
                search->pending[search->pending_count++] =
                    (struct path){instruction.target, *tracker};
            break;
        default:
            us_tracker_apply(tracker, &instruction);
        }
    }
    return ENDING_NONE;
}

/* Seeks a path from `offset` that ends at least as `wanted` does. NULL if none leaves at all. */
static const struct exit_search *seek_ending(struct jvm *jvm, const struct blob *blob,
                                             uint64_t start, uint64_t end, uint64_t offset,
                                             enum ending wanted)
{
    if (!jvm->search && !(jvm->search = malloc(sizeof *jvm->search))) {
        jvm->stack->is_out_of_memory = true;
        return NULL;
    }
    struct exit_search *search = jvm->search;
    search->blob = blob;
    search->start = start;
    search->end = end;
    search->target_count = 0;
    search->budget = LONGEST_SEARCH;
    search->ending = ENDING_NONE;
    search->pending_count = 1;
    search->pending[0].offset = offset;
    us_tracker_begin(&search->pending[0].tracker, x86_64());
    while (search->pending_count && search->ending < wanted) {
        struct path path = search->pending[--search->pending_count];
        enum ending ending = follow_path(search, &path);
        if (ending > search->ending) {
            search->ending = ending;
            search->best = path.tracker;
        }
    }
    return search->ending ? search : NULL;
}

struct frame_exit us_jvm_stub_exit(struct jvm *jvm, const struct blob *blob, uint64_t offset,
                                   unspool_address_kind kind)
{
    if (blob->kind == BLOB_FRAMELESS)
        return exit_by_size(0);
    if (kind == UNSPOOL_ADDRESS_RETURN && blob->code_start + offset == jvm->call_stub_return)
        return exit_by_frame_pointer();
    if (kind == UNSPOOL_ADDRESS_RETURN && blob->frame_size)
        return exit_by_size(blob->frame_size);
    bool is_adapter = blob->kind == BLOB_ADAPTERS;
    /* An adapter's one call is to have its caller patched. It keeps its sp in r13 meanwhile. */
    if (is_adapter && kind == UNSPOOL_ADDRESS_RETURN)
        return (struct frame_exit){slot(R13, 0), plus(initial(R13), JVM_WORD), .fp = initial(RBP)};
    const struct exit_search *search = seek_ending(jvm, blob, 0, blob->code.size, offset,
                                                   is_adapter ? ENDING_INDIRECT : ENDING_RETURN);
    if (!search)
        return no_exit;
    struct frame_exit exit = exit_after(&search->best, 0);
    exit.r13 = search->best.registers[R13];
    exit.keeps_r13 = search->ending == ENDING_RETURN;
    /* An adapter moves sp to make room for the arguments. */
    if (is_adapter && search->ending == ENDING_INDIRECT)
        exit.sp = exit.r13;
    if (blob->kind == BLOB_UNWINDER && search->ending == ENDING_INDIRECT) {
        exit.pc = initial(RDX);
        exit.sp = search->best.registers[RSP];
    }
    return exit;
}

/* ---- The interpreter ---- */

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
    for (uint64_t size; start <= offset; start += size) {
        struct cursor cursor = cursor_at(blob->code, start + at[CODELET_SIZE]);
        if (!(size = cursor_u32(&cursor)))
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
    for (uint64_t at = codelet->start;
         at < codelet->end && us_jvm_decode(blob, &at, &instruction);) {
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
        if ((at >= offset && !awaits_pop) || !us_jvm_decode(blob, &at, &instruction))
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
        return no_exit;
    struct progress progress = progress_at(blob, &codelet, offset);
    *phase = progress.phase;
    if (progress.phase == INTERPRETER_ENTERING)
        return (struct frame_exit){progress.return_address, initial(R13), .fp = initial(RBP)};
    if (progress.phase != INTERPRETER_FRAMELESS)
        return (struct frame_exit){slot(RBP, JVM_WORD), slot(RBP, SLOT_CALLER_SP),
                                   .fp = slot(RBP, 0)};

    const struct exit_search *search =
        seek_ending(jvm, blob, codelet.start, codelet.end, offset, ENDING_INDIRECT);
    if (!search || search->ending == ENDING_JUMP)
        return no_exit;
    struct frame_exit exit = exit_after(&search->best, 0);
    if (search->ending == ENDING_INDIRECT) {
        exit.pc = value_of(&search->best, progress.holder);
        exit.sp = search->best.registers[RSP];
    }
    return exit;
}
