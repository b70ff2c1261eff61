/*
 * The walk starts from where the sampled instruction leads. As the thread may have run further, the
 * first callers are then checked against the code. One that cannot have made its call cuts the
 * stack, and one that can be neither confirmed nor ruled out is labelled as a guess.
 */
#include "profile/skid.h"

#include <stdlib.h>

#include "base/map.h"
#include "unwind/call_check.h"
#include "unwind/evaluate.h"

enum {
    CACHE_SLOTS = 1 << 12,
    CHECKED_CALLS = 4,
    MOST_SEARCHED_BYTES = 4096, /* Of stack, for the frames of calls made during the skid. */
    LARGEST_FUNCTION = 1 << 20,
};

/* A decoded instruction. Its addresses are run-time ones. */
struct site {
    uint64_t address, stamp;
    uint64_t function; /* Its start; 0 if no table says. */
    uint8_t size;      /* 0 if its bytes are unknown. */
    uint8_t flow;
};

struct skid_cache {
    struct site sites[CACHE_SLOTS];
    struct checked_call {
        uint64_t return_address, callee, stamp;
        enum verdict verdict;
    } calls[CACHE_SLOTS];
};

struct skid_walk {
    unspool_walker *walker;
    struct skid_cache *cache;
    const struct arch *arch;
    const unspool_snapshot *snapshot;
    struct code_view code;
    struct site sampled;

    unspool_frame *frames;
    size_t count, capacity;
    unspool_end end;
    bool is_guess;
};

struct skid_cache *us_skid_cache_new(void)
{
    return calloc(1, sizeof(struct skid_cache));
}

/* ---- Questions about the code, with their answers cached ---- */

static struct site site_at(const struct skid_walk *walk, uint64_t address)
{
    uint64_t stamp = walk->snapshot->space->stamp;
    struct site *site = &walk->cache->sites[hash_mix(address) % CACHE_SLOTS];
    if (site->address != address || site->stamp != stamp) {
        struct instruction instruction = {0};
        uint8_t size = us_decode_at(&walk->code, address, &instruction);
        *site = (struct site){address, stamp, us_function_start(&walk->code, address), size,
                              instruction.flow};
    }
    return *site;
}

static uint64_t function_of_frame(const struct skid_walk *walk, uint64_t address,
                                  unspool_address_kind kind)
{
    return site_at(walk, address - (kind == UNSPOOL_ADDRESS_RETURN)).function;
}

/* Whether the instruction before a return address is a call that leads to `callee`. */
static enum verdict check_call(const struct skid_walk *walk, uint64_t return_address,
                               uint64_t callee)
{
    uint64_t stamp = walk->snapshot->space->stamp;
    struct checked_call *call =
        &walk->cache->calls[hash_mix(return_address ^ callee << 24) % CACHE_SLOTS];
    if (call->return_address != return_address || call->callee != callee || call->stamp != stamp)
        *call = (struct checked_call){return_address, callee, stamp,
                                      us_check_call(&walk->code, return_address, callee)};
    return call->verdict;
}

/* Without a table, the sampled instruction has to stand for its function. */
static enum verdict calls_sample(const struct skid_walk *walk, uint64_t return_address)
{
    const struct site *sampled = &walk->sampled;
    return check_call(walk, return_address,
                      sampled->function ? sampled->function : sampled->address);
}

static bool is_in_sampled_function(const struct skid_walk *walk, uint64_t address,
                                   unspool_address_kind kind)
{
    const struct site *sampled = &walk->sampled;
    if (address == sampled->address + sampled->size && sampled->flow != FLOW_RETURN &&
        sampled->flow != FLOW_JUMP && sampled->flow != FLOW_INDIRECT &&
        (kind == UNSPOOL_ADDRESS_RETURN) == (sampled->flow == FLOW_CALL))
        return true;
    return sampled->function && address - sampled->function < LARGEST_FUNCTION &&
           function_of_frame(walk, address, kind) == sampled->function;
}

/* ---- Walks ---- */

static void walk_from(struct skid_walk *walk, uint64_t pc, uint64_t sp)
{
    unspool_registers registers = *walk->snapshot->registers;
    unspool_snapshot snapshot = *walk->snapshot;
    snapshot.registers = &registers;
    registers.value[walk->arch->pc] = pc;
    registers.value[walk->arch->sp] = sp;
    walk->count = unspool_walk(walk->walker, &snapshot, walk->frames, walk->capacity, &walk->end);
}

static bool read_stack(const struct skid_walk *walk, uint64_t address, uint64_t *value)
{
    return snapshot_read(walk->snapshot, address, walk->arch->word_size, value);
}

/* Walks from the frame that the return address in `slot` leads back to. */
static void walk_from_slot(struct skid_walk *walk, uint64_t slot, uint64_t return_address)
{
    const struct arch *arch = walk->arch;
    const unspool_registers *later = walk->snapshot->registers;
    unspool_registers registers;
    registers.known = 0;
    register_set(&registers, arch->pc, return_address);
    register_set(&registers, arch->sp, slot + arch->word_size);
    if (register_is_known(later, arch->fp)) {
        /* A frame pointer below the slot is a callee's, and points to its caller's. */
        uint64_t fp = later->value[arch->fp], saved;
        while (fp < slot && read_stack(walk, fp, &saved) && saved != fp)
            fp = saved > fp ? saved : 0;
        register_set(&registers, arch->fp, fp);
    }
    unspool_snapshot snapshot = *walk->snapshot;
    snapshot.registers = &registers;
    unspool_walk_begin(walk->walker, &snapshot);
    walk->walker->at.kind = walk->walker->checkpoint.kind = UNSPOOL_ADDRESS_RETURN;
    for (walk->count = 0; walk->count < walk->capacity; walk->count++) {
        if (unspool_walk_next(walk->walker, &walk->frames[walk->count]))
            break;
    }
    walk->end = walk->walker->end ? walk->walker->end : UNSPOOL_END_DEPTH_LIMIT;
}

/* No call leads to a signal's handler, or to the first function of a fiber or goroutine. */
static bool may_be_uncalled(const struct skid_walk *walk, size_t index)
{
    return index + 2 < walk->count ? walk->frames[index + 2].kind == UNSPOOL_ADDRESS_PC
                                   : walk->end == UNSPOOL_END_ROOT;
}

/* Whether the latest walk has the sampled function's callers. */
static enum verdict judge_walk(const struct skid_walk *walk)
{
    const unspool_frame *frames = walk->frames;
    if (walk->end == UNSPOOL_END_BAD_DATA || walk->end == UNSPOOL_END_NO_PROGRESS)
        return NO;
    if (walk->count < 2)
        return MAYBE;
    if (frames[1].kind == UNSPOOL_ADDRESS_PC) /* The sample is in a signal's trampoline. */
        return walk->end == UNSPOOL_END_ROOT ? MAYBE : NO;
    enum verdict verdict = calls_sample(walk, frames[1].address);
    if (verdict == NO)
        return may_be_uncalled(walk, 0) ? MAYBE : NO;

    /* The right return address may be left over from an earlier call, in the wrong place. */
    for (size_t i = 1; i < CHECKED_CALLS && i + 1 < walk->count; i++) {
        if (frames[i + 1].kind != UNSPOOL_ADDRESS_RETURN ||
            frames[i + 1].method == UNSPOOL_METHOD_FRAME_POINTER || may_be_uncalled(walk, i))
            break;
        uint64_t callee = function_of_frame(walk, frames[i].address, UNSPOOL_ADDRESS_RETURN);
        if (callee && check_call(walk, frames[i + 1].address, callee) == NO)
            return NO;
    }
    return verdict;
}

/* In a recursion, the skid may have led to another call of the same function. */
static bool may_be_other_depth(const struct skid_walk *walk)
{
    return walk->count > 1 &&
           is_in_sampled_function(walk, walk->frames[1].address, walk->frames[1].kind);
}

/*
 * Supposes that the skid led into a callee, and looks up the stack for the address to which that
 * returns. Such a word may also be left over from an earlier call, so its callers must pass.
 */
static bool walk_from_callee(struct skid_walk *walk)
{
    uint64_t limit = walk->snapshot->stack_address + MOST_SEARCHED_BYTES, word;
    for (uint64_t slot = walk->snapshot->stack_address;
         slot < limit && read_stack(walk, slot, &word); slot += walk->arch->word_size) {
        if (!is_in_sampled_function(walk, word, UNSPOOL_ADDRESS_RETURN) ||
            word == walk->sampled.function || calls_sample(walk, word) == YES)
            continue;
        walk_from_slot(walk, slot, word);
        if (walk->count > 1 && judge_walk(walk) != NO) {
            walk->is_guess = judge_walk(walk) != YES || may_be_other_depth(walk);
            return true;
        }
    }
    return false;
}

/* Returns false if the callers cannot be known. */
static bool walk_with_no_later_pc(struct skid_walk *walk)
{
    const struct site *sampled = &walk->sampled;
    uint64_t sp = walk->snapshot->stack_address, next = sampled->address + sampled->size, word;
    if (!sampled->size) { /* Only frame pointers can do without the code. */
        walk_from(walk, sampled->address, sp);
        return walk->count < 2 || walk->frames[1].method == UNSPOOL_METHOD_FRAME_POINTER;
    }
    if (sampled->flow == FLOW_RETURN)
        return false; /* The return address now lies below sp, where nothing is copied. */
    if (sampled->flow == FLOW_CALL && read_stack(walk, sp, &word) && word == next) {
        walk_from(walk, sampled->address, sp + walk->arch->word_size);
        return true;
    }

    /* A jump changes no register, and a call that has returned has left the frame as it was. */
    uint64_t pc = sampled->flow == FLOW_NEXT ? next : sampled->address;
    if (pc == next && site_at(walk, next).function != sampled->function)
        return false;
    walk_from(walk, pc, sp);
    enum verdict verdict = judge_walk(walk);
    if (verdict == NO)
        return walk_from_callee(walk);
    walk->is_guess = verdict == MAYBE || may_be_other_depth(walk);
    return true;
}

/* ---- With the later pc, which gives the exact stack of the later moment ---- */

/* The later pc is the sampled function's return address. */
static void add_returned_frame(struct skid_walk *walk)
{
    unspool_frame *frames = walk->frames;
    if (walk->count == walk->capacity) {
        walk->count--;
        walk->end = UNSPOOL_END_DEPTH_LIMIT;
    }
    frames[0].kind = UNSPOOL_ADDRESS_RETURN;
    frames[0].tag = us_cache_entry(&walk->walker->cache, walk->snapshot->space, walk->arch,
                                   frames[0].address, UNSPOOL_ADDRESS_RETURN)
                        ->tag;
    memmove(frames + 1, frames, walk->count++ * sizeof *frames);
    frames[0].sp -= walk->arch->word_size;
}

/* The index of the sampled function's frame, or the count of frames if it is not near the leaf. */
static size_t find_sampled_frame(const struct skid_walk *walk)
{
    const unspool_frame *frames = walk->frames;
    if (walk->sampled.flow == FLOW_CALL && walk->count > 1 &&
        frames[1].address == walk->sampled.address + walk->sampled.size)
        return 1;
    for (size_t i = 0; i < walk->count; i++) {
        if (i > 1 && frames[i].sp - frames[0].sp > MOST_SEARCHED_BYTES)
            break;
        if (is_in_sampled_function(walk, frames[i].address, frames[i].kind))
            return i;
    }
    return walk->count;
}

/* Returns false if the later stack has no trace of the sampled function. */
static bool walk_from_later_pc(struct skid_walk *walk, uint64_t later_pc)
{
    const struct site *sampled = &walk->sampled;
    walk_from(walk, later_pc, walk->snapshot->stack_address);
    if (sampled->flow == FLOW_RETURN) {
        enum verdict verdict = walk->count ? calls_sample(walk, later_pc) : NO;
        if (verdict != NO)
            add_returned_frame(walk);
        walk->is_guess = verdict == MAYBE || may_be_other_depth(walk);
        return verdict != NO;
    }

    /* After a tail call, another function has the sampled one's place and its callers. */
    size_t found = find_sampled_frame(walk);
    bool may_have_jumped = sampled->flow != FLOW_NEXT && sampled->flow != FLOW_CALL;
    enum verdict tail_call = found && may_have_jumped && walk->count > 1 ? judge_walk(walk) : NO;
    if (tail_call == YES || (tail_call == MAYBE && found > 1))
        found = 0;
    walk->count -= found;
    memmove(walk->frames, walk->frames + found, walk->count * sizeof *walk->frames);
    bool is_next_step = walk->count && walk->frames[0].address == sampled->address + sampled->size;
    walk->is_guess = tail_call == MAYBE || (!is_next_step && may_be_other_depth(walk));
    return walk->count > 0;
}

size_t us_walk_with_skid(unspool_walker *walker, struct skid_cache *cache,
                         const unspool_snapshot *snapshot, uint64_t later_pc, unspool_frame *frames,
                         size_t capacity, unspool_end *end)
{
    const struct arch *arch = us_arch(snapshot->arch);
    if (!capacity || !register_is_known(snapshot->registers, arch->pc))
        return unspool_walk(walker, snapshot, frames, capacity, end);
    struct skid_walk walk = {walker,
                             cache,
                             arch,
                             snapshot,
                             {snapshot->space, arch, &walker->cache},
                             .frames = frames,
                             .capacity = capacity};
    uint64_t pc = snapshot->registers->value[arch->pc];
    walk.sampled = site_at(&walk, pc);

    /* Old kernels give the sampled address in both places. */
    bool has_later_pc = later_pc && later_pc != pc && walk.sampled.size;
    if (!(has_later_pc ? walk_from_later_pc(&walk, later_pc) : walk_with_no_later_pc(&walk))) {
        frames[0].sp = 0;
        walk.count = 1;
        walk.end = UNSPOOL_END_SKID;
    }
    const struct cache_entry *leaf =
        us_cache_entry(&walker->cache, snapshot->space, arch, pc, UNSPOOL_ADDRESS_PC);
    frames[0] = (unspool_frame){.address = pc, .sp = frames[0].sp, .tag = leaf->tag};
    if (walk.is_guess && walk.count > 1 && frames[1].method != UNSPOOL_METHOD_FRAME_POINTER)
        frames[1].method = UNSPOOL_METHOD_AFTER_SKID;
    *end = walk.end;
    return walk.count;
}
