/* What `diff` prints. Both return the exit status. */
#ifndef UNSPOOL_CLI_DIFF_DIFF_H
#define UNSPOOL_CLI_DIFF_DIFF_H

#include <unspool/difference.h>

#include "cli.h"

/* The table, on stdout. Regressions are marked only if the user has set a limit. */
int print_changes(const unspool_difference *difference, bool has_gate);

/* Names them on stderr. */
int report_regressions(const unspool_difference *difference, double tolerated_percent,
                       const struct shared_options *shared);

#endif
