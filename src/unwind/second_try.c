/* When a table has led to an address that is not code, the instructions get a try at that step. */
#include "unwind/analysis/wrong_tables.h"
#include "unwind/careful_step.h"
#include "unwind/roots.h"

static bool overrule_table(unspool_walker *walker, unspool_module *module, uint64_t link_address,
                           const struct row *table_row, struct row *better)
{
    return us_overrule_table(module, walker->arch, link_address, walker->at.kind, table_row, true,
                             &walker->cache.room.analysis, better);
}

/*
 * On x86, Ruby and D start a fiber in an ordinary function, with a zero for its return address. A
 * wrong table finds zeros too, so this one must end a page. The function must also have no way out,
 * or be D's, which ends with a tail call.
 */
static bool is_first_function_of_fiber(unspool_walker *walker, const struct position *caller)
{
    enum {
        SMALLEST_PAGE = 4096
    };
    const struct position *at = &walker->at;
    if (caller->pc || caller->sp % SMALLEST_PAGE || arch_has_link_register(walker->arch))
        return false;
    const struct region *region = walker_region(walker, at->pc, at->kind);
    if (!region || !region->module)
        return false;
    const struct row *row = us_cache_row(&walker->cache, walker->arch, region, at->pc, at->kind);
    return row && (us_never_leaves(region->module, walker->arch, row) ||
                   us_is_in_function(region->module, row->function_start, "fiber_entryPoint"));
}

unspool_end us_try_step_again(unspool_walker *walker)
{
    struct position failed = walker->at;
    bool is_from_dwarf =
        failed.method == UNSPOOL_METHOD_EH_FRAME || failed.method == UNSPOOL_METHOD_DEBUG_FRAME;
    if (!is_from_dwarf || !us_replay_to(walker, failed.depth - 1))
        return UNSPOOL_END_BAD_DATA;
    walker->at = walker->checkpoint;
    if (us_try_mended_row(walker, MENDING_WRONG_TABLE, overrule_table))
        return UNSPOOL_END_NONE;
    bool is_root = is_first_function_of_fiber(walker, &failed);
    walker->at = failed;
    return is_root ? UNSPOOL_END_ROOT : UNSPOOL_END_BAD_DATA;
}
