/*
 * /proc gives only sp and the pc of a blocked thread. Where a table then needs the frame pointer,
 * the function's instructions show how far above sp it lies.
 */
#include "base/map.h"
#include "unwind/analysis/paths.h"
#include "unwind/analysis/values.h"
#include "unwind/careful_step.h"
#include "unwind/lookup.h"

/* Sets these rows apart from the others in the cache. No stamp grows so large. */
#define UNKNOWN_FP_KEY (UINT64_C(1) << 62)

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
static bool rebase_row(unspool_module *module, const struct arch *arch, uint64_t link_address,
                       unspool_address_kind kind, struct analysis_room *room, struct row *row)
{
    struct path_search *search = &room->search;
    init_search(search, module, arch, room);
    if (row->cfa.kind != RULE_IS_REGISTER || row->cfa.base != arch->fp || !row->function_end ||
        arch->has_thumb || !has_fixed_frame(search, row))
        return false;
    search->function_end = row->function_end;
    us_paths_begin(search, row->function_start, row->function_end, link_address);
    if (!us_paths_follow_to_goal(search, kind))
        return false;
    struct value sp = room->tracker.registers[arch->sp], fp = room->tracker.registers[arch->fp];
    int64_t offset = (int64_t)fp.offset - sp.offset + row->cfa.offset;
    row->cfa = rule_is_register(arch->sp, (int32_t)offset);
    row->method = UNSPOOL_METHOD_INSTRUCTIONS;
    return counts_from(sp, arch->sp) && counts_from(fp, arch->sp) && offset == (int32_t)offset;
}

bool us_step_without_fp(unspool_walker *walker)
{
    const struct position *at = &walker->at;
    struct rule_cache *cache = &walker->cache;
    const struct region *region = walker_region(walker, at->pc, at->kind);
    if (!region || !region->module || region->module->binary->is_generated)
        return false;
    uint64_t link_address = at->pc - region->load_bias;
    uint64_t key = UNKNOWN_FP_KEY + region->module->stamp + at->kind;
    struct cached_row *cached = &cache->rows[hash_mix(link_address ^ key) & cache->row_mask];
    if (cached->link_address != link_address || cached->key != key) {
        uint64_t instruction = link_address - (at->kind == UNSPOOL_ADDRESS_RETURN);
        bool is_found =
            us_find_table_row(region->module, instruction, &cached->row) == LOOKUP_FOUND &&
            rebase_row(region->module, walker->arch, link_address, at->kind, &cache->room.analysis,
                       &cached->row);
        cached->link_address = link_address;
        cached->key = key;
        cached->result = is_found ? LOOKUP_FOUND : LOOKUP_NOT_COVERED;
    }
    if (cached->result != LOOKUP_FOUND)
        return false;
    walker->guessed_row = cached->row; /* Replaying the frames below may reuse the cache's slot. */
    return us_try_row(walker, &walker->guessed_row);
}
