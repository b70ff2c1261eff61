/*
 * By default, only calls and safepoints have debug info. Between them, an inlined method is shown
 * only if the nearest points before and after both lie in it: a method that is left out has its
 * time charged to its caller, where one that was put in wrongly would be a false frame.
 */
#include "runtimes/hotspot/scopes.h"

#include "base/sort.h"
#include "runtimes/hotspot/decoding.h"
#include "runtimes/hotspot/methods.h"

enum {
    LONGEST_SLOW_PATH = 12, /* These three are in instructions. */
    LONGEST_RUN = 1500,
    LONGEST_LOOP_TAIL = 200,
};

const struct debug_point *us_jvm_debug_point(const struct blob *blob, uint64_t offset)
{
    size_t count = count_keys_up_to(blob->points, blob->point_count, sizeof *blob->points, offset);
    return count && blob->points[count - 1].offset == offset ? &blob->points[count - 1] : NULL;
}

static bool add_scope(struct jvm *jvm, uint64_t method_address, uint32_t bci, struct scopes *scopes)
{
    /* The blob outlasts its methods, so only a sample that runs it says when they were there. */
    bool may_be_stale;
    const struct method *method = us_jvm_method(jvm, method_address, &may_be_stale);
    if (!method || scopes->count == DEEPEST_INLINING)
        return false;
    scopes->items[scopes->count++] =
        (struct scope){method->name, method->file, us_jvm_line(jvm, method, bci), may_be_stale};
    return true;
}

/* A scope begins with its caller's offset, its method's index and its bci, the last two plus 1. */
static bool read_scopes(struct jvm *jvm, const struct blob *blob, const struct debug_point *point,
                        struct scopes *scopes)
{
    scopes->count = 0;
    for (uint32_t offset = point->scope; offset;) {
        struct cursor cursor = cursor_at(blob->scopes, offset);
        offset = us_jvm_compressed_number(jvm, &cursor);
        uint64_t index = us_jvm_compressed_number(jvm, &cursor);
        uint32_t bci = us_jvm_compressed_number(jvm, &cursor);
        struct cursor metadata = cursor_at(blob->metadata, (index - 1) * JVM_WORD);
        uint64_t method = cursor_u64(&metadata);
        if (cursor.failed || metadata.failed || !add_scope(jvm, method, bci ? bci - 1 : 0, scopes))
            return false;
    }
    return true;
}

/* ---- Places with no debug info ---- */

/* A check, such as for null, branches to a call whose debug info describes the check itself. */
static const struct debug_point *point_of_branch(const struct blob *blob,
                                                 const struct instruction *branch)
{
    struct instruction instruction;
    uint64_t offset = branch->target;
    for (int i = 0; branch->flow == FLOW_BRANCH && i < LONGEST_SLOW_PATH &&
                    decode_next(blob, &offset, &instruction);
         i++) {
        const struct debug_point *point = us_jvm_debug_point(blob, offset);
        if (point || instruction.flow != FLOW_NEXT)
            return point;
    }
    return NULL;
}

/* A debug point, and the offset at which the code comes to it or branches to it. */
struct sighting {
    const struct debug_point *point;
    uint64_t offset;
};

static struct sighting next_point(const struct blob *blob, uint64_t offset)
{
    struct instruction instruction;
    const struct debug_point *point = us_jvm_debug_point(blob, offset);
    for (int i = 0; !point && i < LONGEST_RUN && decode_next(blob, &offset, &instruction); i++) {
        if (instruction.flow == FLOW_JUMP)
            offset = instruction.target;
        else if (instruction.flow == FLOW_RETURN || instruction.flow == FLOW_INDIRECT ||
                 instruction.flow == FLOW_STOP)
            break;
        else if (!(point = point_of_branch(blob, &instruction)))
            point = us_jvm_debug_point(blob, offset);
    }
    return (struct sighting){point, offset};
}

/* Goes by the order of the code, which is the usual order in which it runs. */
static struct sighting previous_point(const struct blob *blob, uint64_t offset)
{
    size_t count = count_keys_up_to(blob->points, blob->point_count, sizeof *blob->points, offset);
    struct sighting last = {NULL, blob->frame_complete};
    if (count)
        last = (struct sighting){&blob->points[count - 1], blob->points[count - 1].offset};
    struct instruction instruction;
    uint64_t at = last.offset;
    for (int i = 0; at < offset && i < LONGEST_RUN && decode_next(blob, &at, &instruction); i++) {
        const struct debug_point *point = point_of_branch(blob, &instruction);
        if (point)
            last = (struct sighting){point, at};
    }
    return last;
}

/* Near the head of a loop, the point that ran last is the one at its tail. */
static const struct debug_point *point_before(const struct blob *blob, uint64_t offset,
                                              struct sighting next)
{
    struct sighting previous = previous_point(blob, offset);
    const struct debug_point *tail = next.point;
    struct instruction instruction;
    uint64_t at = next.offset;
    for (int i = 0; i < LONGEST_LOOP_TAIL && decode_next(blob, &at, &instruction); i++) {
        bool jumps = instruction.flow == FLOW_JUMP || instruction.flow == FLOW_BRANCH;
        if (jumps && instruction.target <= offset)
            return instruction.target >= previous.offset ? tail : previous.point;
        if (instruction.flow != FLOW_NEXT && instruction.flow != FLOW_BRANCH &&
            instruction.flow != FLOW_CALL)
            break;
        const struct debug_point *point = point_of_branch(blob, &instruction);
        if (point || (point = us_jvm_debug_point(blob, at)))
            tail = point;
    }
    return previous.point;
}

/* Keeps the outer scopes that `other` has too: the same methods, called from the same lines. */
static void keep_shared_scopes(struct scopes *scopes, const struct scopes *other)
{
    size_t shared = 1;
    for (; shared < MIN(scopes->count, other->count); shared++) {
        const struct scope *ours = &scopes->items[scopes->count - 1 - shared];
        const struct scope *theirs = &other->items[other->count - 1 - shared];
        if (ours->function != theirs->function || ours[1].line != theirs[1].line)
            break;
    }
    memmove(scopes->items, scopes->items + scopes->count - shared, shared * sizeof *scopes->items);
    scopes->count = shared;
}

static bool estimate_scopes(struct jvm *jvm, const struct blob *blob, uint64_t offset,
                            struct scopes *scopes)
{
    struct sighting next = next_point(blob, offset);
    const struct debug_point *before =
        next.point ? point_before(blob, offset, next) : previous_point(blob, offset).point;
    struct scopes other;
    other.count = 0;
    scopes->is_estimate = true;
    if (!next.point && !before)
        return add_scope(jvm, blob->method, UINT32_MAX, scopes);
    if (!read_scopes(jvm, blob, next.point ? next.point : before, scopes) ||
        (next.point && before && !read_scopes(jvm, blob, before, &other)))
        return false;
    keep_shared_scopes(scopes, &other);
    return true;
}

bool us_jvm_find_scopes(struct jvm *jvm, const struct blob *blob, uint64_t offset,
                        unspool_address_kind kind, struct scopes *scopes)
{
    scopes->count = 0;
    scopes->is_estimate = false;
    const struct debug_point *point = us_jvm_debug_point(blob, offset);
    if (point && (kind == UNSPOOL_ADDRESS_RETURN || !jvm->has_full_debug_info))
        return read_scopes(jvm, blob, point, scopes);
    if (blob->kind == BLOB_WRAPPER || offset < blob->frame_complete || offset >= blob->stubs)
        return add_scope(jvm, blob->method,
                         offset < blob->frame_complete && !blob->is_osr ? 0 : UINT32_MAX, scopes);
    if (!jvm->has_full_debug_info)
        return estimate_scopes(jvm, blob, offset, scopes);
    /* Then each point describes the code that leads up to it. */
    size_t index = count_keys_up_to(blob->points, blob->point_count, sizeof *blob->points,
                                    offset - (kind == UNSPOOL_ADDRESS_RETURN));
    return index < blob->point_count ? read_scopes(jvm, blob, &blob->points[index], scopes)
                                     : add_scope(jvm, blob->method, UINT32_MAX, scopes);
}
