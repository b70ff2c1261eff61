/* The few rows with which `record` ends on a terminal. */
#ifndef UNSPOOL_CLI_RECORD_HOTTEST_H
#define UNSPOOL_CLI_RECORD_HOTTEST_H

#include <unspool/profile.h>

#include "options.h"

/*
 * Reads the finished recording once more. NULL if nobody would see the rows, and also on failure,
 * as the recording is safe without them.
 */
unspool_profile *find_hottest(const struct plan *plan, int descriptor);

/* Prints to stderr, and frees the profile, which may be NULL. */
void print_hottest(unspool_profile *profile);

#endif
