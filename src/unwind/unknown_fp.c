/*
 * /proc gives only sp and the pc of a blocked thread. Where a table then needs the frame pointer,
 * the function's instructions show how far above sp it lies.
 */
#include "unwind/analysis/paths.h"
#include "unwind/analysis/values.h"
#include "unwind/careful_step.h"

enum {
    MOST_PUSHED = 16, /* By one instruction that only saves registers, or aligns arguments. */
};

/* After alloca, the distance depends on the path taken. Such code lowers sp more than once. */
static bool has_fixed_frame(const struct path_search *search, const struct row *row)
{
    const struct arch *arch = search->arch;
    struct instruction *instruction = &search->scratch->explored;
    bool has_branched = false;
    for (uint64_t address = row->function_start; address < row->function_end;) {
        struct cursor code = code_at(search, address);
        size_t size = cursor_left(&code);
        *instruction = (struct instruction){0};
        arch->decode(&code, address, instruction);
        if (code.failed || cursor_left(&code) == size || instruction->clobbered >> arch->sp & 1)
            return false;
        address += size - cursor_left(&code);
        for (size_t i = 0; i < instruction->effect_count; i++) {
            struct effect effect = instruction->effects[i];
            if (effect.kind == EFFECT_STORE || effect.reg != arch->sp)
                continue;
            bool is_constant =
                effect.kind == EFFECT_SET && (effect.base == arch->sp || effect.base == arch->fp);
            if (!is_constant ||
                (has_branched && effect.base == arch->sp && effect.offset < -MOST_PUSHED))
                return false;
        }
        has_branched |= instruction->flow != FLOW_NEXT;
    }
    return true;
}

/* Makes a table's row count from sp. */
static bool rebase_row(unspool_walker *walker, unspool_module *module, uint64_t link_address,
                       const struct row *table_row, struct row *row)
{
    const struct arch *arch = walker->arch;
    struct analysis_room *room = &walker->cache.room.analysis;
    struct path_search *search = &room->search;
    init_search(search, module, arch, room);
    *row = *table_row;
    if (row->cfa.kind != RULE_IS_REGISTER || row->cfa.base != arch->fp || !row->function_end ||
        arch->has_thumb || !has_fixed_frame(search, row))
        return false;
    search->function_end = row->function_end;
    us_paths_begin(search, row->function_start, row->function_end, link_address);
    if (!us_paths_follow_to_goal(search, walker->at.kind))
        return false;
    struct value sp = room->tracker.registers[arch->sp], fp = room->tracker.registers[arch->fp];
    int64_t offset = (int64_t)fp.offset - sp.offset + row->cfa.offset;
    row->cfa = rule_is_register(arch->sp, (int32_t)offset);
    row->method = UNSPOOL_METHOD_INSTRUCTIONS;
    return counts_from(sp, arch->sp) && counts_from(fp, arch->sp) && offset == (int32_t)offset;
}

bool us_step_without_fp(unspool_walker *walker)
{
    return us_try_mended_row(walker, MENDING_UNKNOWN_FP, rebase_row);
}
