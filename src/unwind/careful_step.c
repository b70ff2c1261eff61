#include "unwind/careful_step.h"

#include "base/map.h"
#include "object/breakpad/breakpad.h"

enum {
    MOST_STALLS = 16,
    LARGEST_SIGNAL_FRAME = 64 << 10,
};

struct position us_position_of(const unspool_walker *walker, const unspool_registers *registers,
                               const struct row *row, size_t depth)
{
    const struct arch *arch = walker->arch;
    return (struct position){
        .pc = registers->value[arch->pc] & walker->snapshot.address_mask,
        .sp = registers->value[arch->sp],
        .fp = register_is_known(registers, arch->fp) ? registers->value[arch->fp] : UNKNOWN_FP,
        .depth = depth,
        .kind = row->is_signal_frame ? UNSPOOL_ADDRESS_PC : UNSPOOL_ADDRESS_RETURN,
        .method = row->method,
    };
}

static bool may_be_return_address(const unspool_walker *walker, uint64_t runtime_address)
{
    const struct live_code *live = walker->live;
    if (live && live->is_known_return(live->context, runtime_address))
        return true;
    const struct region *region = walker_region(walker, runtime_address, UNSPOOL_ADDRESS_RETURN);
    if (!region || !region->module || region->module->binary->is_generated)
        return region != NULL;
    const struct object *binary = region->module->binary;
    uint64_t link_address = runtime_address - region->load_bias;
#if UNSPOOL_WITH_BREAKPAD
    if (binary->breakpad)
        return us_breakpad_may_return_to(binary->breakpad, link_address);
#endif
    if (!us_object_segment_at(binary, link_address - 1))
        return !binary->format;
    struct bytes before = us_object_bytes_before(binary, link_address);
    struct row unused;
    return !before.size || walker->arch->ends_with_call(before) ||
           walker->arch->read_signal_trampoline(us_object_bytes_at(binary, link_address), 0,
                                                &unused);
}

/* sp must rise. A leaf may leave it as it is, and a signal may come from any stack, a few times. */
unspool_end us_move_to(unspool_walker *walker, struct position caller)
{
    const struct position *at = &walker->at;
    bool was_interrupted = caller.kind == UNSPOOL_ADDRESS_PC;
    bool is_guess = caller.method == UNSPOOL_METHOD_INSTRUCTIONS ||
                    caller.method == UNSPOOL_METHOD_FRAME_POINTER ||
                    caller.method == UNSPOOL_METHOD_LINK_REGISTER ||
                    caller.method == UNSPOOL_METHOD_BREAKPAD_UNSURE;
    if (is_guess && !may_be_return_address(walker, caller.pc))
        return UNSPOOL_END_NO_RULE;
    if (caller.sp <= at->sp) {
        bool may_stall = was_interrupted || (caller.sp == at->sp && caller.pc != at->pc);
        if (!may_stall || walker->stalls++ == MOST_STALLS)
            return UNSPOOL_END_NO_PROGRESS;
    }
    if (was_interrupted && caller.sp - at->sp > LARGEST_SIGNAL_FRAME)
        walker->has_left_stack = true;
    walker->at = caller;
    return UNSPOOL_END_NONE;
}

/* ---- The full tier ---- */

static const struct row *row_at(unspool_walker *walker, const struct position *at,
                                struct frame_view *view)
{
    const struct region *region = walker_region(walker, at->pc, at->kind);
    if (!region)
        return NULL;
    *view = (struct frame_view){walker->arch, &walker->snapshot, NULL, region->load_bias};
    return us_cache_row(&walker->cache, walker->arch, region, at->pc, at->kind);
}

static enum evaluation advance_checkpoint(unspool_walker *walker)
{
    struct frame_view view;
    const struct row *row = row_at(walker, &walker->checkpoint, &view);
    if (!row)
        return EVALUATION_NEEDS_REGISTER;
    view.registers = walker->checkpoint_registers;
    unspool_registers *caller = spare_registers(walker);
    walker->full_steps++;
    enum evaluation result = us_evaluate_row(&view, row, caller);
    if (result == EVALUATED) {
        walker->checkpoint = us_position_of(walker, caller, row, walker->checkpoint.depth + 1);
        walker->checkpoint_registers = caller;
    }
    return result;
}

bool us_replay_to(unspool_walker *walker, size_t depth)
{
    while (walker->checkpoint.depth < depth && advance_checkpoint(walker) == EVALUATED)
        continue;
    return walker->checkpoint.depth == depth;
}

const unspool_registers *us_all_registers(unspool_walker *walker)
{
    while (walker->checkpoint.depth < walker->at.depth) {
        if (advance_checkpoint(walker) != EVALUATED)
            forget_other_registers(walker);
    }
    return walker->checkpoint_registers;
}

bool us_try_mended_row(unspool_walker *walker, enum mending reason, mend_fn *mend)
{
    const struct position *at = &walker->at;
    struct rule_cache *cache = &walker->cache;
    const struct region *region = walker_region(walker, at->pc, at->kind);
    if (!region || !region->module || region->module->binary->is_generated)
        return false;
    uint64_t link_address = at->pc - region->load_bias;
    /* No stamp grows so large as to reach the reason. */
    uint64_t key = ((uint64_t)reason << 62) + region->module->stamp + at->kind;
    struct cached_row *cached = &cache->rows[hash_mix(link_address ^ key) & cache->row_mask];
    if (cached->link_address != link_address || cached->key != key) {
        struct row *table_row = &cache->room.row;
        uint64_t instruction = link_address - (at->kind == UNSPOOL_ADDRESS_RETURN);
        bool is_mended =
            us_find_table_row(region->module, instruction, table_row) == LOOKUP_FOUND &&
            mend(walker, region->module, link_address, table_row, &cached->row);
        cached->link_address = link_address;
        cached->key = key;
        cached->result = is_mended ? LOOKUP_FOUND : LOOKUP_NOT_COVERED;
    }
    if (cached->result != LOOKUP_FOUND)
        return false;
    walker->guessed_row = cached->row; /* Replaying the frames below may reuse the cache's slot. */
    return us_try_row(walker, &walker->guessed_row);
}

/* Most rows need no more than the fast tier tracked, and then the frames below need no replay. */
static bool evaluate_with_tracked_registers(unspool_walker *walker, struct position *caller)
{
    struct frame_view view;
    const struct row *row = row_at(walker, &walker->at, &view);
    keep_tracked_registers(walker, &walker->tracked);
    view.registers = &walker->tracked;
    unspool_registers *result = spare_registers(walker);
    walker->full_steps++;
    if (!row || us_evaluate_row(&view, row, result) != EVALUATED)
        return false;
    *caller = us_position_of(walker, result, row, walker->at.depth + 1);
    return caller->fp != UNKNOWN_FP;
}

static unspool_end full_step(unspool_walker *walker)
{
    struct position caller;
    if (walker->checkpoint.depth < walker->at.depth &&
        evaluate_with_tracked_registers(walker, &caller))
        return us_move_to(walker, caller);

    enum evaluation result = EVALUATED;
    while (result == EVALUATED && walker->checkpoint.depth <= walker->at.depth)
        result = advance_checkpoint(walker);
    switch (result) {
    case EVALUATED:
        return us_move_to(walker, walker->checkpoint);
    case EVALUATION_NEEDS_MEMORY:
        return memory_ran_out(walker);
    case EVALUATION_AT_ROOT:
        return UNSPOOL_END_ROOT;
    case EVALUATION_NEEDS_OTHER_STACK:
        return UNSPOOL_END_OTHER_STACK;
    case EVALUATION_NEEDS_REGISTER:
        return walker->at.fp == UNKNOWN_FP && walker->checkpoint.depth == walker->at.depth &&
                       us_step_without_fp(walker)
                   ? UNSPOOL_END_NONE
                   : UNSPOOL_END_NO_RULE;
    case EVALUATION_NEEDS_RED_ZONE:
        return UNSPOOL_END_NO_RULE;
    default:
        return UNSPOOL_END_BAD_DATA;
    }
}

/* ---- Eight-byte rules, where the fast tier gave up ---- */

static unspool_end leaf_step(unspool_walker *walker, struct step step)
{
    const struct position *at = &walker->at;
    const unspool_registers *registers = walker->checkpoint_registers;
    unsigned link = walker->arch->return_column;
    if (walker->checkpoint.depth != at->depth || !register_is_known(registers, link))
        return full_step(walker);
    return us_move_to(walker, caller_of(walker, registers->value[link], at->sp + step.cfa_offset,
                                        at->fp, step.method));
}

static unspool_end simple_step(unspool_walker *walker, struct step step)
{
    const struct position *at = &walker->at;
    uint64_t base =
        step.kind == STEP_FROM_FP || step.kind == STEP_CHECKED_FROM_FP ? at->fp : at->sp;
    uint64_t return_slot = base + (uint64_t)step.return_offset;
    uint64_t fp_slot = base + (uint64_t)step.fp_offset;
    uint64_t pc, fp = at->fp;
    if (base == UNKNOWN_FP || return_slot < at->sp)
        return base + step.cfa_offset < at->sp ? UNSPOOL_END_NO_PROGRESS : full_step(walker);
    if (!read_word(walker, return_slot, &pc))
        return memory_ran_out(walker);
    /* A slot below sp has been popped. */
    if (fp_slot != return_slot && !read_word(walker, fp_slot, &fp))
        fp = fp_slot < at->sp ? at->fp : UNKNOWN_FP;
    return us_move_to(walker, caller_of(walker, pc, base + step.cfa_offset, fp, step.method));
}

/* What looks like a function may be jumped to with a frame, as some of V8's builtins are. */
static unspool_end checked_step(unspool_walker *walker, struct step step)
{
    unspool_end end = simple_step(walker, step);
    return end == UNSPOOL_END_NO_RULE ? us_guess_step(walker, step) : end;
}

static unspool_end switch_step(unspool_walker *walker)
{
    struct frame_view view;
    const struct row *row = row_at(walker, &walker->at, &view);
    unspool_registers *registers = spare_registers(walker);
    if (!row || !us_cross_stack_switch(walker, row, registers))
        return UNSPOOL_END_OTHER_STACK;
    struct position caller = us_position_of(walker, registers, row, walker->at.depth + 1);
    if (!may_be_return_address(walker, caller.pc) || walker->stalls++ == MOST_STALLS)
        return UNSPOOL_END_OTHER_STACK;
    walker->at = walker->checkpoint = caller;
    walker->checkpoint_registers = registers;
    return UNSPOOL_END_NONE;
}

unspool_end us_careful_step(unspool_walker *walker, struct step step)
{
    if (UNLIKELY(walker_lacks_sp(walker)) && !us_recover_sp(walker, step))
        return us_guess_step(walker, step);
    switch (step.kind) {
    case STEP_FROM_SP:
    case STEP_FROM_FP:
        return simple_step(walker, step);
    case STEP_CHECKED_FROM_SP:
    case STEP_CHECKED_FROM_FP:
        return checked_step(walker, step);
    case STEP_LEAF:
        return leaf_step(walker, step);
    case STEP_FULL:
        return full_step(walker);
    case STEP_END:
        return step.method;
    case STEP_SWITCH:
        return switch_step(walker);
#if UNSPOOL_WITH_BREAKPAD
    case STEP_SYMBOL_FILE:
        return us_symbol_file_step(walker);
#endif
    default:
        return us_guess_step(walker, step);
    }
}
