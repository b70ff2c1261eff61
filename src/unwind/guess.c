/* Leaving code that has no rule. */
#include "unwind/careful_step.h"
#include "unwind/generated.h"

enum {
    BYTES_BEFORE = 8, /* A signal trampoline may have begun so far back. */
    BYTES_AFTER = 64,
    USUAL_RUN_AFTER_CALL = 256, /* Bytes of code from a call to a later pc in its function. */
};

/* The code around an address. */
struct excerpt {
    struct bytes code;
    size_t offset; /* Of the address. */
    uint8_t copy[BYTES_BEFORE + BYTES_AFTER];
};

/* Memory ends at pages, so if the whole cannot be read, the part in the address's page may. */
static void copy_excerpt(const unspool_snapshot *snapshot, uint64_t address,
                         struct excerpt *excerpt)
{
    size_t in_page = (size_t)(address % SMALLEST_PAGE);
    size_t before = BYTES_BEFORE, size = sizeof excerpt->copy;
    if (!snapshot->read(snapshot->read_context, address - before, excerpt->copy, size)) {
        before = MIN(BYTES_BEFORE, in_page);
        size = before + MIN(BYTES_AFTER, SMALLEST_PAGE - in_page);
        if (!snapshot->read(snapshot->read_context, address - before, excerpt->copy, size))
            return;
    }
    excerpt->code = (struct bytes){excerpt->copy, size};
    excerpt->offset = before;
}

/* The excerpt is empty for a compiler's code, whose instructions have been analysed already. */
static void find_excerpt(const unspool_walker *walker, const struct region *region,
                         struct excerpt *excerpt)
{
    uint64_t link_address = walker->at.pc - region->load_bias;
    excerpt->code = (struct bytes){0};
    excerpt->offset = 0;
    if (region->module && !region->module->binary->is_generated &&
        !region->module->binary->breakpad)
        return;
    if (reads_all_memory(walker)) {
        copy_excerpt(&walker->snapshot, walker->at.pc, excerpt);
    } else if (region->code) {
        excerpt->code = region->code->instructions;
        excerpt->offset = (size_t)(link_address - region->code->start);
    } else if (region->module) {
        excerpt->code = us_object_bytes_at(region->module->binary, link_address);
    }
}

bool us_try_row(unspool_walker *walker, const struct row *row)
{
    struct frame_view view = {walker->arch, &walker->snapshot, us_all_registers(walker), 0};
    unspool_registers *caller = spare_registers(walker);
    if (us_evaluate_row(&view, row, caller) != EVALUATED ||
        us_move_to(walker, us_position_of(walker, caller, row, walker->at.depth + 1)))
        return false;
    walker->checkpoint = walker->at;
    walker->checkpoint_registers = caller;
    return true;
}

static NOINLINE bool find_row_by_bytes(unspool_walker *walker, struct row *row)
{
    const struct arch *arch = walker->arch;
    const struct position *at = &walker->at;
    const struct region *region = walker_region(walker, at->pc, at->kind);
    if (!region)
        return false;
    struct excerpt excerpt;
    find_excerpt(walker, region, &excerpt);
    if (us_find_trampoline_row(arch, excerpt.code, excerpt.offset, at->kind, row))
        return true;
    struct cursor ahead = cursor_at(excerpt.code, excerpt.offset);
    begin_row(arch, 0, UNSPOOL_METHOD_INSTRUCTIONS, row);
    return at->kind == UNSPOOL_ADDRESS_PC && arch->frame_record != FRAME_RECORD_NONE &&
           us_analyse_frame_edge(arch, cursor_rest(&ahead), &walker->cache.room.analysis.tracker,
                                 row);
}

/* If a signal came from a stack that cannot be read, no rule would have led any further. */
static unspool_end no_frame_record(const unspool_walker *walker)
{
    uint64_t word;
    return walker->has_left_stack && !read_word(walker, walker->at.sp, &word)
               ? UNSPOOL_END_OTHER_STACK
               : UNSPOOL_END_NO_RULE;
}

static unspool_end frame_pointer_step(unspool_walker *walker)
{
    const struct position *at = &walker->at;
    uint64_t word = walker->arch->word_size, pc, fp;
    bool is_in_chain = at->method == UNSPOOL_METHOD_FRAME_POINTER;
    if (at->fp == UNKNOWN_FP || at->fp % word || walker->arch->frame_record == FRAME_RECORD_NONE)
        return no_frame_record(walker);
    if (at->fp < at->sp)
        return is_in_chain && at->fp ? UNSPOOL_END_NO_PROGRESS : no_frame_record(walker);
    if (!read_word(walker, at->fp, &fp) || !read_word(walker, at->fp + word, &pc))
        return is_in_chain ? memory_ran_out(walker) : no_frame_record(walker);

    unspool_end end = us_move_to(
        walker, caller_of(walker, pc, at->fp + 2 * word, fp, UNSPOOL_METHOD_FRAME_POINTER));
    forget_other_registers(walker);
    return end;
}

/*
 * A leaf has no frame record, so the frame pointer skips its caller, which only lr gives. In any
 * other function lr may be left over from its own last call, which usually lies just before the pc.
 */
static bool link_register_step(unspool_walker *walker)
{
    const struct arch *arch = walker->arch;
    struct position at = walker->at;
    if (arch->frame_record != FRAME_RECORD_ANYWHERE || !reads_all_memory(walker) || walker->live)
        return false;
    const unspool_registers *registers = us_all_registers(walker);
    if (!register_is_known(registers, arch->return_column))
        return false;
    uint64_t mask = walker->snapshot.address_mask,
             link = registers->value[arch->return_column] & mask, saved;
    if (link % 4 || (read_word(walker, at.fp + arch->word_size, &saved) && (saved & mask) == link))
        return false;
    const struct region *own = walker_region(walker, at.pc, at.kind);
    if (!own || own->code || at.pc - link < USUAL_RUN_AFTER_CALL ||
        us_move_to(walker, caller_of(walker, link, at.sp, at.fp, UNSPOOL_METHOD_LINK_REGISTER)))
        return false;
    forget_other_registers(walker);
    return true;
}

/* Whether there is neither a table nor any code to read, as with a debug file alone. */
static bool lacks_binary(const unspool_walker *walker, struct step step)
{
    const struct region *region = walker_region(walker, walker->at.pc, walker->at.kind);
    if (step.kind != STEP_GUESS || !region || !region->module)
        return step.kind == STEP_UNKNOWN_CODE;
    const struct object *binary = region->module->binary;
    return !binary->is_generated &&
           !us_object_bytes_at(binary, walker->at.pc - region->load_bias).size;
}

unspool_end us_guess_step(unspool_walker *walker, struct step step)
{
    unspool_end end;
    if (walker->runtime.step && walker->runtime.step(walker->runtime.context, walker, &end))
        return end;
    struct row *row = &walker->guessed_row;
    bool is_pc = walker->at.kind == UNSPOOL_ADDRESS_PC;
    bool has_row = false;
    /* A recording may lack mappings, so only a dump or a process proves that the pc is unmapped. */
    if (step.kind == STEP_UNMAPPED && is_pc && reads_all_memory(walker)) {
        /* A call through a bad pointer has left all as it is at a function's entry. */
        describe_entry(walker->arch, 0, UNSPOOL_METHOD_INSTRUCTIONS, row);
        has_row = true;
    } else if (step.kind == STEP_UNKNOWN_CODE || (step.kind == STEP_GUESS && is_pc)) {
        has_row = !walker_lacks_sp(walker) && find_row_by_bytes(walker, row);
    }
    if ((has_row && us_try_row(walker, row)) ||
        (is_pc && lacks_binary(walker, step) && link_register_step(walker)))
        return UNSPOOL_END_NONE;
    return frame_pointer_step(walker);
}

/* A rule that says where fp was saved also says how far above sp the frame's record lies. */
bool us_recover_sp(unspool_walker *walker, struct step step)
{
    struct position *at = &walker->at;
    bool is_from_sp = step.kind == STEP_FROM_SP || step.kind == STEP_CHECKED_FROM_SP;
    if (!is_from_sp || step.return_offset != step.fp_offset + walker->arch->word_size ||
        at->fp == UNKNOWN_FP || at->fp - (uint64_t)step.fp_offset < at->sp)
        return step.kind == STEP_FROM_FP || step.kind == STEP_CHECKED_FROM_FP ||
               step.kind == STEP_END || step.kind == STEP_SWITCH;
    at->sp = at->fp - (uint64_t)step.fp_offset;
    forget_other_registers(walker);
    return true;
}
