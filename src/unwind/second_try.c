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
    unspool_frame last = {walker->at.pc, walker->at.sp, .kind = walker->at.kind};
    walker->at = failed;
    return us_starts_fiber(walker, &last, &failed) ? UNSPOOL_END_ROOT : UNSPOOL_END_BAD_DATA;
}
