/* Leaving hand-written code, by following a path to its end. */
#include <stdlib.h>

#include "runtimes/hotspot/decoding.h"
#include "runtimes/hotspot/exits.h"

enum {
    LONGEST_SEARCH = 30000, /* Instructions. */
    MOST_PENDING = 48,
    MOST_TARGETS = 1024,
};

#define ALIGN_RSP "\x48\x83\xe4\xf0"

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
        if (!decode_next(search->blob, &path->offset, &instruction))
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
        return no_exit();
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

struct frame_exit us_jvm_frameless_exit(struct jvm *jvm, const struct blob *blob, uint64_t start,
                                        uint64_t end, uint64_t offset, unsigned holder)
{
    const struct exit_search *search = seek_ending(jvm, blob, start, end, offset, ENDING_INDIRECT);
    if (!search || search->ending == ENDING_JUMP)
        return no_exit();
    struct frame_exit exit = exit_after(&search->best, 0);
    if (search->ending == ENDING_INDIRECT) {
        exit.pc = value_of(&search->best, holder);
        exit.sp = search->best.registers[RSP];
    }
    return exit;
}
