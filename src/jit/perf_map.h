/* perf-PID.map: a line "START SIZE NAME" for each function, in hexadecimal and with no time. */
#ifndef UNSPOOL_JIT_PERF_MAP_H
#define UNSPOOL_JIT_PERF_MAP_H

#include "jit/jit_file.h"

/* Appends its new lines, and if `is_finished` one with no end. Returns false if memory ran out. */
bool us_read_perf_map(struct jit_file *file, bool is_finished, struct jit_changes *changes);

#endif
