/* The parts of `unspool report`. */
#ifndef UNSPOOL_CLI_REPORT_REPORT_H
#define UNSPOOL_CLI_REPORT_REPORT_H

#include "reading/rows.h"

/* ---- function.c ---- */

/* The function that the user means. Returns NULL after printing why, with the likely ones. */
const unspool_function *find_function(const unspool_profile *profile, const char *name,
                                      const struct view *view);

/* ---- source.c ---- */

/* The rows of one function, by file and line, from a profile of lines. False if memory ran out. */
bool choose_lines(struct rows *rows, const unspool_profile *lines,
                  const unspool_function *function);

/* Returns false after printing why. */
bool print_source(const struct rows *lines, const unspool_function *function,
                  const struct shared_options *shared, size_t width);

/* ---- json.c ---- */

/* Of the rows of functions, of lines or of calls. */
void print_json_report(const struct rows *rows, uint64_t keys);

#endif
