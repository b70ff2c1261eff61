/* The parts of `unspool record`. */
#ifndef UNSPOOL_CLI_RECORD_RECORD_H
#define UNSPOOL_CLI_RECORD_RECORD_H

#include <unspool/profile.h>

#include "sampling/plan.h"

/* ---- options.c ---- */

/* Exits on a mistake. Leaves optind at the command to run. */
void read_record_options(struct plan *plan, int argc, char **argv);

/* ---- alloc.c ---- */

/* For after the last option and the choice of format. Exits on a mistake. */
void settle_allocations(struct plan *plan, char **command);

/* ---- hottest.c ---- */

/*
 * Reads the finished recording once more. NULL if nobody would see the rows, and also on failure,
 * as the recording is safe without them.
 */
unspool_profile *find_hottest(const struct plan *plan, int descriptor);

/* Prints to stderr, and frees the profile, which may be NULL. */
void print_hottest(unspool_profile *profile);

/* ---- export_command.c ---- */

/* Prints to stderr the command that makes the planned output from the recording at `path`. */
void print_export_command(const struct plan *plan, const char *path);

/* ---- record.c ---- */

int run_record(int argc, char **argv);

#endif
