/* When a table has led to an address that is not code, the instructions get a try at that step. */
#include "base/map.h"
#include "unwind/analysis/wrong_tables.h"
#include "unwind/careful_step.h"
#include "unwind/lookup.h"

/* Sets these rows apart from the others in the cache. No stamp grows so large. */
#define SECOND_TRY_KEY (UINT64_C(1) << 63)

static const struct row *better_row(unspool_walker *walker, const struct position *at)
{
    struct rule_cache *cache = &walker->cache;
    const struct region *region = walker_region(walker, at->pc, at->kind);
    if (!region || !region->module)
        return NULL;
    uint64_t link_address = at->pc - region->load_bias;
    uint64_t key = SECOND_TRY_KEY + region->module->stamp + at->kind;
    struct cached_row *cached = &cache->rows[hash_mix(link_address ^ key) & cache->row_mask];
    if (cached->link_address != link_address || cached->key != key) {
        struct row *table_row = &cache->room.row;
        uint64_t instruction = link_address - (at->kind == UNSPOOL_ADDRESS_RETURN);
        bool is_better =
            us_find_table_row(region->module, instruction, table_row) == LOOKUP_FOUND &&
            us_overrule_table(region->module, walker->arch, link_address, at->kind, table_row, true,
                              &cache->room.analysis, &cached->row);
        cached->link_address = link_address;
        cached->key = key;
        cached->result = is_better ? LOOKUP_FOUND : LOOKUP_NOT_COVERED;
    }
    return cached->result == LOOKUP_FOUND ? &cached->row : NULL;
}

bool us_try_step_again(unspool_walker *walker)
{
    struct position failed = walker->at;
    bool is_from_dwarf =
        failed.method == UNSPOOL_METHOD_EH_FRAME || failed.method == UNSPOOL_METHOD_DEBUG_FRAME;
    if (!is_from_dwarf || !us_replay_to(walker, failed.depth - 1))
        return false;
    walker->at = walker->checkpoint;
    const struct row *row = better_row(walker, &walker->at);
    if (row && us_try_row(walker, row))
        return true;
    walker->at = failed;
    return false;
}
