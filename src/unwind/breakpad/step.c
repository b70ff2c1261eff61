/*
 * Leaving a frame by a symbol file's rule that may not hold there. A dump often has the code around
 * a pc, which can settle that. Otherwise the caller is checked, and labelled as unsure.
 */
#include "base/system.h"
#include "base/words.h"
#include "unwind/careful_step.h"
#include "unwind/tables/breakpad/stack_win.h"

enum {
    MOST_READ_AHEAD = 64, /* Instructions. */
    LONGEST_INSTRUCTION = 16,
};

/* The code that runs from a pc on. */
struct look_ahead {
    unspool_walker *walker;
    const struct region *region;
    struct tracker *tracker;
    uint64_t address; /* Run-time, of the next instruction. */
    struct instruction instruction;
};

static bool decode_next(struct look_ahead *ahead)
{
    const unspool_snapshot *snapshot = &ahead->walker->snapshot;
    uint8_t copy[LONGEST_INSTRUCTION];
    if (!reads_all_memory(ahead->walker) ||
        !snapshot->read(snapshot->read_context, ahead->address, copy, sizeof copy))
        return false;
    struct cursor code = cursor_over((struct bytes){copy, sizeof copy});
    ahead->instruction = (struct instruction){0};
    ahead->walker->arch->decode(&code, ahead->address - ahead->region->load_bias,
                                &ahead->instruction);
    ahead->address += sizeof copy - cursor_left(&code);
    return true;
}

/* A prologue calls a helper to probe a large frame, and only then makes that. */
static bool has_called_stack_probe(struct look_ahead ahead)
{
    unsigned sp = ahead.walker->arch->sp;
    if (!decode_next(&ahead))
        return true;
    const struct effect *effect = ahead.instruction.effects;
    return (ahead.instruction.clobbered >> sp & 1) ||
           (ahead.instruction.effect_count && effect->reg == sp && effect->kind == EFFECT_SUBTRACT);
}

/* The row at the pc, given that the table's holds at the instruction that was read last. */
static bool find_row_by_table_ahead(const struct look_ahead *ahead, struct row *row)
{
    struct row *there = &ahead->walker->cache.room.row;
    uint64_t link_address = ahead->address - 1 - ahead->region->load_bias;
    return us_find_table_row(ahead->region->module, link_address, there) == LOOKUP_FOUND &&
           !there->is_rough && us_row_before_call(ahead->tracker, there, row);
}

/* The table holds at every call, and nothing is left of a frame at a return. */
static bool find_row_by_code(unspool_walker *walker, const struct region *region,
                             const struct row *written, struct row *row)
{
    struct look_ahead ahead = {walker, region, &walker->cache.room.analysis.tracker, walker->at.pc,
                               .instruction = {0}};
    const struct instruction *last = &ahead.instruction;
    us_tracker_begin(ahead.tracker, walker->arch);
    begin_row(walker->arch, 0, UNSPOOL_METHOD_INSTRUCTIONS, row);
    bool is_past_edges = false;
    for (int i = 0; i < MOST_READ_AHEAD && decode_next(&ahead); i++) {
        if (last->flow == FLOW_RETURN)
            return us_row_before_return(ahead.tracker, row);
        if (last->flow == FLOW_CALL)
            return !has_called_stack_probe(ahead) && find_row_by_table_ahead(&ahead, row);
        is_past_edges |= last->flow == FLOW_BRANCH || last->flow == FLOW_STOP;
        if (last->flow != FLOW_NEXT && last->flow != FLOW_BRANCH)
            break;
        us_tracker_apply(ahead.tracker, last);
    }
    /* Windows allows no branch in a prologue or an epilogue, which spares most crashes a doubt. */
    const struct value *sp = &ahead.tracker->registers[walker->arch->sp];
    *row = *written;
    return is_past_edges && region->module->binary->breakpad->format == DUMPED_PE &&
           !written->is_rough && sp->base == walker->arch->sp && !sp->is_loaded && !sp->offset &&
           !ahead.tracker->has_made_frame;
}

/* A stripped libc's trampoline has neither a name nor a rule, but the context above it is plain. */
static bool find_signal_frame(const unspool_walker *walker, const struct breakpad_file *file,
                              struct row *row)
{
    enum {
        UC_LINK = 8,
        UC_SEGMENTS = 184, /* cs, gs, fs and ss. */
        ALL_UC_FLAGS = 7,
    };
    static const uint64_t user_segments = 0x33 | UINT64_C(0x2b) << 48;
    static const uint8_t trampoline[] = {0xb8, 15, 0, 0, 0, 0x0f, 0x05};
    uint64_t sp = walker->at.sp, flags, link, segments;
    return file->format == DUMPED_ELF && file->object->arch == UNSPOOL_ARCH_X86_64 &&
           read_word(walker, sp, &flags) && flags <= ALL_UC_FLAGS &&
           read_word(walker, sp + UC_LINK, &link) && !link &&
           read_word(walker, sp + UC_SEGMENTS, &segments) && segments == user_segments &&
           us_find_trampoline_row(walker->arch, (struct bytes){trampoline, sizeof trampoline}, 0,
                                  UNSPOOL_ADDRESS_RETURN, row);
}

/*
 * GCC realigns a frame by copying the return address to below the padding, and saves the CFA among
 * the registers. So the CFA is the saved word that points just past the original of that copy.
 */
static bool find_realigned_frame(const unspool_walker *walker, struct row *row)
{
    enum {
        MOST_SAVED = 8,
        LARGEST_PADDING = 8192,
    };
    const struct arch *arch = walker->arch;
    int32_t word = arch->word_size;
    uint64_t fp = walker->at.fp, copy, cfa, original;
    if (fp == UNKNOWN_FP || !read_word(walker, fp + arch->word_size, &copy))
        return false;
    for (int32_t offset = -word; offset >= -MOST_SAVED * word; offset -= word) {
        if (!read_word(walker, fp + (uint64_t)offset, &cfa) ||
            cfa - (fp + 3 * (uint64_t)word) > LARGEST_PADDING ||
            !read_word(walker, cfa - arch->word_size, &original) || original != copy)
            continue;
        describe_entry(arch, 0, UNSPOOL_METHOD_BREAKPAD_UNSURE, row);
        row->cfa = rule_at_register(arch->fp, offset);
        for (unsigned number = 0; number < ROW_REGISTERS; number++) {
            if (arch_preserves(arch, number))
                row->registers[number].kind = RULE_UNDEFINED;
        }
        row->registers[arch->fp] = rule_at_register(arch->fp, 0);
        return true;
    }
    return false;
}

/* What the next step must know of the frame that is being left. */
static struct callee describe_callee(const unspool_walker *walker, const struct region *region)
{
    struct breakpad_file *file = region->module->binary->breakpad;
    uint64_t instruction =
        walker->at.pc - region->load_bias - (walker->at.kind == UNSPOOL_ADDRESS_RETURN);
    struct callee callee = {.caller_depth = walker->at.depth + 1};
    struct record symbol;
    if (us_find_symbol_record(file, instruction, &symbol)) {
        struct bytes name = cursor_rest(&symbol.rest);
        callee.is_part_of_edge = us_bytes_contain(name, bytes_of_string("chkstk")) ||
                                 us_bytes_contain(name, bytes_of_string("alloca_probe")) ||
                                 bytes_begin_with(name, "OUTLINED_FUNCTION_");
    }
    if (file->object->arch == UNSPOOL_ARCH_X86)
        callee.parameter_size = us_parameter_size_at(file, instruction);
    return callee;
}

/* STACK WIN counts from where sp was before the arguments of a call were pushed. */
static void skip_arguments(const struct arch *arch, uint32_t size, struct row *row)
{
    if (row->cfa.kind == RULE_IS_REGISTER && row->cfa.base == arch->sp)
        row->cfa.offset = (int32_t)((uint32_t)row->cfa.offset + size);
}

static bool is_sure(const unspool_walker *walker, const struct row *row, struct callee callee,
                    struct callee own)
{
    const struct arch *arch = walker->arch;
    if (row->is_rough || callee.is_part_of_edge)
        return false;
    /* A step that was unsure may have found the right caller, but the wrong sp. */
    if (walker->at.kind == UNSPOOL_ADDRESS_RETURN)
        return walker->at.method != UNSPOOL_METHOD_BREAKPAD_UNSURE || row->cfa.base != arch->sp;
    /* A function with no frame has no prologue or epilogue for the pc to be in. */
    bool is_only_row =
        !row->function_end || (row->start == row->function_start && row->end == row->function_end);
    return is_only_row && row->cfa.kind == RULE_IS_REGISTER && !row_has_frame(arch, row) &&
           !own.is_part_of_edge;
}

/* `row` may be NULL. */
static unspool_end try_or_guess(unspool_walker *walker, const struct row *row)
{
    return row && us_try_row(walker, row)
               ? UNSPOOL_END_NONE
               : us_guess_step(walker, (struct step){.kind = STEP_UNKNOWN_CODE});
}

unspool_end us_symbol_file_step(unspool_walker *walker)
{
    const struct position *at = &walker->at;
    const struct region *region = walker_region(walker, at->pc, at->kind);
    struct callee callee =
        walker->callee.caller_depth == at->depth ? walker->callee : (struct callee){0};
    struct callee own = walker->callee = describe_callee(walker, region);
    const struct breakpad_file *file = region->module->binary->breakpad;
    struct row *row = &walker->guessed_row;
    const struct row *written =
        us_cache_row(&walker->cache, walker->arch, region, at->pc, at->kind);
    if (!written)
        return try_or_guess(walker, find_signal_frame(walker, file, row) ? row : NULL);

    bool is_pc = at->kind == UNSPOOL_ADDRESS_PC;
    if (is_sure(walker, written, callee, own))
        return us_careful_step(walker, (struct step){.kind = STEP_FULL});
    bool may_be_realigned = file->format == DUMPED_ELF && written->cfa.base != walker->arch->sp;
    if (may_be_realigned && find_realigned_frame(walker, row))
        return try_or_guess(walker, row);
    if (may_be_realigned && !is_pc)
        return try_or_guess(walker, NULL);
    if (is_pc && find_row_by_code(walker, region, written, row)) {
        if (memcmp(&row->cfa, &written->cfa, sizeof row->cfa) == 0)
            row->method = UNSPOOL_METHOD_BREAKPAD;
    } else {
        *row = *written;
        row->method = UNSPOOL_METHOD_BREAKPAD_UNSURE;
        skip_arguments(walker->arch, callee.parameter_size, row);
    }
    return try_or_guess(walker, row);
}
