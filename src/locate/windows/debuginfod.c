/* Windows has no libdebuginfod. */
#include "locate/debuginfod.h"

struct debuginfod *us_debuginfod_load(uint64_t seconds, unspool_error *error)
{
    (void)seconds;
    us_fail(error, UNSPOOL_ERROR_UNSUPPORTED, "this build has no debuginfod support");
    return NULL;
}

void us_debuginfod_free(struct debuginfod *debuginfod)
{
    (void)debuginfod;
}

char *us_debuginfod_fetch(struct debuginfod *debuginfod, enum debuginfod_file kind,
                          struct bytes build_id, const char **failure)
{
    (void)debuginfod, (void)kind, (void)build_id;
    *failure = NULL;
    return NULL;
}
